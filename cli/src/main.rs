//! The `sandal-db` binary.

fn main() {}
