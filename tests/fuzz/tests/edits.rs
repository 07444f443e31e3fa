//! Runs each check on seeded random edits of its seed.

use std::fs;
use std::path::Path;

use compere_fuzz::CHECKS;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Puts a piece of the seed, or an odd byte, in place of a few bytes.
fn edit(seed: Vec<u8>) -> impl Strategy<Value = (Index, usize, Vec<u8>)> {
    let piece = (0..seed.len(), 0..24_usize)
        .prop_map(move |(start, length)| seed[start..].iter().take(length).copied().collect());
    let odd = select(b"\0\t\r\n \"%*,-.09:=@[\\]{}\x85\xc3\xff".as_slice()).prop_map(|it| vec![it]);
    (any::<Index>(), 0..4_usize, prop_oneof![piece, odd])
}

#[test]
fn every_check_holds_on_edits_of_its_seed() {
    let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds");
    assert_eq!(fs::read_dir(&seeds).unwrap().count(), CHECKS.len(), "each seed has its check");
    for (name, check) in CHECKS {
        let seed = fs::read(seeds.join(name)).unwrap();
        let inputs = prop::collection::vec(edit(seed.clone()), 0..6).prop_map(|edits| {
            edits.into_iter().fold(seed.clone(), |mut input, (place, length, piece)| {
                let start = place.index(input.len());
                input.splice(start..input.len().min(start + length), piece);
                input
            })
        });
        let config =
            Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&inputs, |input| {
            check(&input);
            Ok(())
        });
        outcome.unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}
