#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| sandal_fuzz::ledger(text));
