#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| provdiag_fuzz::refusal(text));
