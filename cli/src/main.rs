//! The `sandal-db` binary.

use std::process::ExitCode;

fn main() -> ExitCode {
    sandal_cli::run(std::env::args_os()).into()
}
