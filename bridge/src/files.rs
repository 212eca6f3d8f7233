//! The text files that a host names.

use std::fs::File;
use std::io;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Failure, Result};

/// `what` names the kind of file in the error.
pub(crate) fn read(what: &str, path: &Path) -> Result<String> {
    let decoded = |file| DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let text = File::open(path).map(decoded).and_then(io::read_to_string);
    text.map_err(|error| Failure::config(format!("cannot read the {what} `{}`: {error}", path.display())))
}
