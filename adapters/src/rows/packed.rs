//! Rows in a serde form that keeps every type, for sending between two processes of the same build.

use serde::{Deserialize, Serialize};

use super::{Column, Cut, Rows, Slot, Warning};

/// Rows whose serde form is their buffers. It is no stored format, and changes freely.
#[derive(Debug, Serialize, Deserialize)]
pub struct PackedRows(#[serde(with = "Buffers")] pub Rows);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Rows")]
struct Buffers {
    columns: Vec<Column>,
    len: usize,
    width: usize,
    cut: Option<Cut>,
    warnings: Vec<Warning>,
    slots: Vec<Slot>,
    elements: Vec<Slot>,
    text: String,
    bytes: Vec<u8>,
}
