#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| provdiag_fuzz::list_page(text));
