//! CSV whose cells a spreadsheet will not run.

use std::io::{self, IsTerminal, Write};

use super::screen::{one_line, unwritable};
use super::sheet::{Entry, Sheet};
use crate::failure::Result;

/// Prints the header and the rows. NULL is an empty field, and an empty string is `""`.
pub fn print(sheet: &Sheet) -> Result<()> {
    if sheet.names.is_empty() {
        return Ok(());
    }
    let on_terminal = io::stdout().is_terminal();
    let mut out = io::BufWriter::new(io::stdout().lock());
    let header: Vec<_> = sheet.names.iter().cloned().map(Entry::Text).collect();
    for row in std::iter::once(&header).chain(&sheet.rows) {
        let line = row.iter().map(field).collect::<Vec<_>>().join(",");
        writeln!(out, "{}", if on_terminal { one_line(&line) } else { line.as_str().into() }).map_err(unwritable)?;
    }
    out.flush().map_err(unwritable)
}

fn field(entry: &Entry) -> String {
    let text = match entry {
        Entry::Null => return String::new(),
        Entry::Number(text) if entry.number().is_some() => return text.clone(),
        Entry::Number(text) | Entry::Text(text) | Entry::Nested(text) => text,
    };
    let start = text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) || text.starts_with(['\t', '\r']);
    let guard = if is_formula && !is_only_digits(text) { "'" } else { "" };
    // Some spreadsheets also split at semicolons and tabs, which would start a new cell inside this one.
    if text.is_empty() || text.contains([',', '"', '\n', '\r', ';', '\t']) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{guard}{text}")
    }
}

/// A phone number such as `+1 (555) 010-0199`. With no letter it can name no cell, function or program.
fn is_only_digits(text: &str) -> bool {
    let rest = text.strip_prefix(['+', '-']).filter(|rest| rest.contains(|c: char| c.is_ascii_digit()));
    rest.is_some_and(|rest| rest.chars().all(|c| c.is_ascii_digit() || " ()-.".contains(c)))
}
