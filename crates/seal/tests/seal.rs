//! Tokens open only unchanged, in time and under their own bindings, and old ones keep opening.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use compere_seal::{
    Binding, BoxFuture, Codec, CodecError, KeyRing, ManualClock, Rejection, Sealer, digest,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const OLD: &str = "an old key, of thirty-two bytes.";
const NEW: &str = "a newer key, of thirty-two bytes";
const MINUTE: Duration = Duration::from_secs(60);

fn clock() -> ManualClock {
    ManualClock::at(SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000))
}

fn sealer(keys: &[&str]) -> Sealer {
    Sealer::new(KeyRing::new(keys).unwrap(), "shop").clock(clock())
}

fn cart() -> Binding {
    Binding::new("cart").principal(Some("user-1")).request(&[b"checkout", b"42"])
}

/// Neither codec here ever waits.
fn now<T>(future: impl Future<Output = T>) -> T {
    let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
    match std::pin::pin!(future).poll(context) {
        std::task::Poll::Ready(value) => value,
        std::task::Poll::Pending => panic!("the codec waited"),
    }
}

fn seal(sealer: &Sealer, payload: &[u8]) -> String {
    now(sealer.seal(&cart(), sealer.now() + MINUTE, payload)).unwrap()
}

fn open(sealer: &Sealer, binding: &Binding, token: &str) -> Result<Vec<u8>, Rejection> {
    now(sealer.open(binding, token)).map(|opened| opened.payload)
}

/// Never make this token again: people have stored others like it.
#[test]
fn a_token_of_format_version_1_still_opens() {
    let token = "v1.7NYpWE4syLOyOwUbLemSxtKvBIuY9j-PyNeHibSy5Nuq8ZIC9JRg0oOI8xHQpLkanAVM8r4xmWRAufxZBu1Cg6bm1ekngvW3d3roUCJ2l-ctF6nEBATDw96cYXXS0tU9f80pKbWRkvwaAjtYq4V85MbDOfIb2k_ZVOFfkhfoUYSvcPYl9iaAoTfzfjPwmRXT_2jVVpxZ1p10YS7uABqDrxA";
    let sealer = sealer(&[NEW, OLD]);
    let opened = now(sealer.open(&cart(), token)).unwrap();
    assert_eq!(opened.payload, b"3 apples");
    assert_eq!(opened.expires, sealer.now() + MINUTE);
}

/// A codec that hides nothing and checks nothing.
struct Hex;

impl Codec for Hex {
    fn encrypt<'a>(
        &'a self,
        _: &'a str,
        plain: &'a [u8],
    ) -> BoxFuture<'a, Result<String, CodecError>> {
        Box::pin(async { Ok(plain.iter().map(|byte| format!("{byte:02x}")).collect()) })
    }

    fn decrypt<'a>(
        &'a self,
        _: &'a str,
        token: &'a str,
    ) -> BoxFuture<'a, Result<Vec<u8>, CodecError>> {
        let byte = |at| u8::from_str_radix(&token[at..at + 2], 16);
        let bytes = (0..token.len()).step_by(2).map(byte).collect::<Result<_, _>>();
        Box::pin(async { bytes.map_err(|error| CodecError::Failed(error.into())) })
    }
}

#[test]
fn each_binding_is_checked_whatever_the_codec() {
    let codecs: [std::sync::Arc<dyn Codec>; 2] =
        [std::sync::Arc::new(KeyRing::generate()), std::sync::Arc::new(Hex)];
    for codec in codecs {
        let clock = clock();
        let shop = Sealer::new(codec.clone(), "shop").clock(clock.clone());
        let bank = Sealer::new(codec, "bank").clock(clock.clone());
        let token = seal(&shop, b"3 apples");
        assert_eq!(open(&bank, &cart(), &token), Err(Rejection::Audience));
        for other in [Some("user-2"), Some(""), None] {
            assert_eq!(open(&shop, &cart().principal(other), &token), Err(Rejection::Principal));
        }
        let shifted = cart().request(&[b"checkout4", b"2"]);
        assert_eq!(open(&shop, &shifted, &token), Err(Rejection::Request));
        let session = Binding::new("session").principal(Some("user-1"));
        assert!(open(&shop, &session.request(&[b"checkout", b"42"]), &token).is_err());

        clock.advance(MINUTE - Duration::from_millis(1));
        assert_eq!(open(&shop, &cart(), &token).unwrap(), b"3 apples");
        clock.advance(Duration::from_millis(1));
        assert_eq!(open(&shop, &cart(), &token), Err(Rejection::Expired));
    }
}

#[test]
fn a_failing_codec_is_told_apart_from_a_short_token() {
    let sealer = Sealer::new(Hex, "shop");
    assert!(matches!(open(&sealer, &cart(), "zz"), Err(Rejection::Codec(_))));
    assert_eq!(open(&sealer, &cart(), "0100"), Err(Rejection::Malformed));
}

#[test]
fn the_first_key_seals_and_every_key_opens() {
    let token = seal(&sealer(&[NEW, OLD]), b"x");
    assert_eq!(open(&sealer(&[OLD, NEW]), &cart(), &token).unwrap(), b"x");
    assert_eq!(open(&sealer(&[OLD]), &cart(), &token), Err(Rejection::UnknownKey));
}

#[test]
fn a_token_does_not_show_its_payload() {
    let payload = "a price that the client must not see";
    let token = seal(&sealer(&[OLD]), payload.as_bytes());
    let bytes = URL_SAFE_NO_PAD.decode(token.strip_prefix("v1.").unwrap()).unwrap();
    assert!(bytes.len() > payload.len() && !String::from_utf8_lossy(&bytes).contains(payload));
}

#[test]
fn equal_payloads_give_different_tokens() {
    let sealer = sealer(&[OLD]);
    assert_ne!(seal(&sealer, b"x"), seal(&sealer, b"x"));
}

#[test]
fn a_short_key_or_none_is_refused_and_no_key_is_printed() {
    let short = KeyRing::new([OLD, &NEW[..31]]).unwrap_err().to_string();
    assert!(short.contains("keys[1] is 31 bytes") && !short.contains("newer"), "{short}");
    assert!(KeyRing::new([""; 0]).unwrap_err().to_string().contains("there are none"));
    assert_eq!(format!("{:?}", KeyRing::new([OLD, NEW]).unwrap()), "KeyRing(2 keys)");
}

#[test]
fn lists_that_join_to_the_same_bytes_have_different_digests() {
    assert_ne!(digest(&[b"ab", b"c"]), digest(&[b"a", b"bc"]));
    assert_ne!(digest(&[b""]), digest(&[]));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_payload_comes_back(payload: Vec<u8>) {
        let sealer = sealer(&[OLD]);
        prop_assert_eq!(open(&sealer, &cart(), &seal(&sealer, &payload)), Ok(payload));
    }

    #[test]
    fn any_change_to_a_token_is_refused(
        payload: Vec<u8>,
        at: prop::sample::Index,
        removed in 0..3_usize,
        inserted in "[A-Za-z0-9_=. é-]{0,2}",
    ) {
        let sealer = sealer(&[OLD]);
        let token = seal(&sealer, &payload);
        // The last character has spare bits, so it is always tried too.
        for at in [at.index(token.len() + 1), token.len() - 1] {
            let mut changed = token.clone();
            changed.replace_range(at..token.len().min(at + removed), &inserted);
            prop_assert_eq!(open(&sealer, &cart(), &changed).is_ok(), changed == token);
        }
    }
}
