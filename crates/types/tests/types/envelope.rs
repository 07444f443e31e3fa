//! Reading and writing JSON-RPC envelopes, and finding the id of one that cannot be read.

use compere_types::jsonrpc::{Limits, Malformed, Message, Outline, Packet};
use compere_types::{ErrorObject, RequestId};
use proptest::prelude::*;
use serde_json::{Value, json};

fn parse(text: &str, limits: Limits) -> Result<Message, Malformed> {
    Packet::parse(text.to_owned().into(), &limits).into_messages().next().unwrap()
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        r#"[a-z"\\{}\[\],:\n\u{2028}é😀]{0,6}"#.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec(("id|method|[a\"é]{0,2}", inner), 0..3)
                .prop_map(Value::from_iter),
        ]
    })
}

fn any_id() -> impl Strategy<Value = Value> {
    prop_oneof![
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        r#"[0-9"\\:,}é]{0,5}"#.prop_map(Value::from),
    ]
}

#[test]
fn each_limit_admits_its_own_value_and_refuses_one_more() {
    let text = r#"{"jsonrpc":"2.0","id":1,"method":"m","params":{"a":[["[[[["]]}}"#;
    let limits = Limits::default();
    assert!(parse(text, limits.max_message_size(text.len()).max_nesting(4)).is_ok());
    for (tight, setting) in [
        (limits.max_message_size(text.len() - 1), "max_message_size"),
        (limits.max_nesting(3), "max_nesting"),
    ] {
        let refused = parse(text, tight).unwrap_err();
        assert!(refused.error.message.contains(setting), "{refused:?}");
        assert_eq!(refused.id, Some(1.into()));
    }
    let batch = format!("[{text},{text}]");
    assert!(parse(&batch, limits.max_batch(2)).is_ok());
    assert!(parse(&batch, limits.max_batch(1)).unwrap_err().error.message.contains("max_batch"));
}

#[test]
fn the_default_limits_are_those_of_the_documentation() {
    let Limits { max_message_size, max_nesting, max_batch, max_calls_in_flight, .. } =
        Limits::default().max_nesting(1000);
    assert_eq!(
        [max_message_size, max_nesting, max_batch, max_calls_in_flight],
        [16 << 20, 128, 100, 1024]
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_message_survives_a_round_trip(id in any_id(), value in any_json(), method in ".{0,8}") {
        let params = json!({ "k\"ey": value, "_meta": { "m": value } });
        for sent in [
            json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }),
            json!({ "jsonrpc": "2.0", "method": method, "params": params }),
            json!({ "jsonrpc": "2.0", "id": id, "result": params }),
            json!({ "jsonrpc": "2.0", "id": id, "error": { "code": 1, "message": method, "data": params } }),
        ] {
            let message = parse(&format!("{sent:#}"), Limits::default()).unwrap();
            prop_assert_eq!(serde_json::from_str::<Value>(&message.encode()).unwrap(), sent);
        }
    }

    #[test]
    fn the_id_is_found_after_any_body_in_any_chunks(id in any_id(), body in any_json(), chunk in 1..9_usize) {
        let text = format!(r#"{{"result":{body},"jsonrpc":"2.0" , "id" : {id} }}"#);
        let mut outline = Outline::default();
        text.as_bytes().chunks(chunk).for_each(|chunk| outline.feed(chunk));
        let refused = outline.refuse(ErrorObject::internal("too large"));
        prop_assert!(refused.is_response);
        prop_assert_eq!(refused.id, RequestId::from_raw(&id.into()));
    }

    #[test]
    fn whatever_damage_leaves_readable_can_be_written_again(
        value in any_json(),
        at: prop::sample::Index,
        byte: u8,
    ) {
        let sent = json!({ "jsonrpc": "2.0", "id": 1, "method": "m", "params": { "a": value } });
        let mut bytes = sent.to_string().into_bytes();
        *at.get_mut(&mut bytes) = byte;
        for message in Packet::parse(bytes.into(), &Limits::default()).into_messages() {
            let message = message.map(Some).unwrap_or_else(|bad| bad.into_response().map(Into::into));
            if let Some(message) = message {
                prop_assert_eq!(parse(&message.encode(), Limits::default()), Ok(message));
            }
        }
    }
}
