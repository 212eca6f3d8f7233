#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

// Only JSON is kept, so that this run goes deep into commands while `mongosh` explores the shell's syntax.
fuzz_target!(|text: &str| -> Corpus {
    sandal_fuzz::mongodb(text);
    if serde_json::from_str::<serde_json::Value>(text).is_ok() { Corpus::Keep } else { Corpus::Reject }
});
