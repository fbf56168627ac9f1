#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| provdiag_fuzz::saved_file(text));
