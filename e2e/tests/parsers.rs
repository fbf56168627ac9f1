//! The fuzzer's properties on its seeds, which include every finding, and on seeded mutations of them.

#[path = "../../fuzz/properties.rs"]
mod properties;

use crate::harness::repository;

fn mutated(seed: &str, random: &mut fastrand::Rng) -> String {
    let spice = ['é', '💥', '\n', '\0', ' ', '9', '-', '_', '"', '(', ':', ',', '\\'];
    let mut text: Vec<char> = seed.chars().collect();
    for _ in 0..random.usize(1..6) {
        let at = random.usize(..=text.len());
        match random.u8(..4) {
            0 => text.truncate(at),
            1 => drop(text.drain(at..(at + 5).min(text.len()))),
            2 => drop(text.splice(at..at, "99999999999999999999999".chars())),
            _ => text.insert(at, spice[random.usize(..spice.len())]),
        }
    }
    text.into_iter().collect()
}

#[test]
fn every_parser_keeps_its_properties() {
    let mut random = fastrand::Rng::with_seed(4);
    for (parser, check, mutations) in [
        ("quantity", properties::quantity as fn(&str), 500),
        ("message", properties::message, 500),
        ("refusal", properties::refusal, 500),
        ("autoscaler_status", properties::autoscaler_status, 500),
        ("size_name", properties::size_name, 500),
        ("list_page", properties::list_page, 500),
        ("saved_file", properties::saved_file, 50),
    ] {
        for file in walkdir::WalkDir::new(repository().join("fuzz/seeds").join(parser)).min_depth(1).sort_by_file_name()
        {
            let seed = std::fs::read_to_string(file.unwrap().path()).unwrap();
            for text in (0..mutations).map(|_| mutated(&seed, &mut random)).chain([seed.clone()]) {
                assert!(std::panic::catch_unwind(|| check(&text)).is_ok(), "{parser}: {text:?}");
            }
        }
    }
}
