//! CSV whose cells a spreadsheet will not run, written in flat memory. NULL is an empty field, and an empty string `""`.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Seek, Write};

use sandal_adapters::{Cell, Rows};

use super::screen::{one_line, unwritable};
use super::sheet::{Entry, Sheet};
use crate::failure::{Failure, Result};

/// Takes a result batch by batch.
pub struct Csv {
    on_terminal: bool,
    has_header: bool,
    documents: Documents,
}

/// A later document may bring a new field, and the header must name them all. So documents wait until the last has come.
#[derive(Default)]
struct Documents {
    names: Vec<String>,
    positions: HashMap<String, usize>,
    /// The latest batch, as lines with their numbers of fields.
    latest: Vec<(usize, String)>,
    /// The batches before it, a line of JSON each, in a private file that has no name.
    earlier: Option<BufWriter<File>>,
}

impl Csv {
    pub fn new() -> Self {
        Self { on_terminal: io::stdout().is_terminal(), has_header: false, documents: Documents::default() }
    }

    pub fn add(&mut self, rows: &Rows) -> Result<()> {
        if rows.columns().is_empty() {
            return self.documents.add(Sheet::from(rows)).map_err(no_room);
        }
        let (mut out, mut scratch) = (String::new(), String::new());
        if !std::mem::replace(&mut self.has_header, true) {
            out = header(rows.columns().iter().map(|column| column.name.as_str()));
            self.end_line(&mut out, 0);
        }
        for row in rows.iter() {
            let start = out.len();
            for (position, cell) in row.iter().enumerate() {
                if position > 0 {
                    out.push(',');
                }
                push_cell(&mut out, cell, &mut scratch);
            }
            self.end_line(&mut out, start);
        }
        print(&out)
    }

    pub fn finish(mut self) -> Result<()> {
        let Documents { names, latest, earlier, .. } = std::mem::take(&mut self.documents);
        if names.is_empty() {
            return Ok(());
        }
        let print_batch = |lines: Vec<(usize, String)>| {
            let mut out = String::new();
            for (fields, line) in lines {
                let start = out.len();
                out.push_str(&line);
                out.extend(std::iter::repeat_n(',', names.len() - fields.max(1)));
                self.end_line(&mut out, start);
            }
            print(&out)
        };
        print_batch(vec![(names.len(), header(names.iter().map(String::as_str)))])?;
        if let Some(earlier) = earlier {
            let mut file = earlier.into_inner().map_err(|error| no_room(error.into_error()))?;
            file.rewind().map_err(no_room)?;
            for batch in BufReader::new(file).lines() {
                print_batch(serde_json::from_str(&batch.map_err(no_room)?).map_err(|error| no_room(error.into()))?)?;
            }
        }
        print_batch(latest)
    }

    fn end_line(&self, out: &mut String, start: usize) {
        if self.on_terminal {
            let line = out.split_off(start);
            out.push_str(&one_line(&line));
        }
        out.push('\n');
    }
}

impl Documents {
    fn add(&mut self, sheet: Sheet) -> io::Result<()> {
        if !self.latest.is_empty() {
            let file = match &mut self.earlier {
                Some(file) => file,
                None => self.earlier.insert(BufWriter::new(tempfile::tempfile()?)),
            };
            serde_json::to_writer(&mut *file, &self.latest)?;
            file.write_all(b"\n")?;
        }
        let mut place = |name: String| {
            *self.positions.entry(name).or_insert_with_key(|name| {
                self.names.push(name.clone());
                self.names.len() - 1
            })
        };
        let places: Vec<_> = sheet.names.into_iter().map(&mut place).collect();
        let line = |row: &Vec<Entry>| {
            let mut fields = vec![String::new(); self.names.len()];
            for (place, entry) in places.iter().zip(row) {
                if let Some(field) = fields.get_mut(*place) {
                    push_entry(field, entry);
                }
            }
            (fields.len(), fields.join(","))
        };
        self.latest = sheet.rows.iter().map(line).collect();
        Ok(())
    }
}

fn no_room(error: io::Error) -> Failure {
    Failure::usage(format_args!("cannot keep the documents in a temporary file: {error}"))
        .hint("set `TMPDIR` to a folder with room, or use `--json`")
}

fn print(text: &str) -> Result<()> {
    io::stdout().write_all(text.as_bytes()).map_err(unwritable)
}

fn header<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let field = |name| {
        let mut field = String::new();
        push_text(&mut field, name);
        field
    };
    names.map(field).collect::<Vec<_>>().join(",")
}

fn push_cell(out: &mut String, cell: Cell, scratch: &mut String) {
    match cell {
        Cell::Null => {}
        Cell::Int(number) => out.push_str(itoa::Buffer::new().format(number)),
        Cell::Decimal(text) if text != "-Infinity" => out.push_str(text),
        Cell::Float(number) if number.is_finite() => _ = write!(out, "{cell}"),
        _ => match cell.as_str() {
            Some(text) => push_text(out, text),
            None => {
                scratch.clear();
                let _ = write!(scratch, "{cell}");
                push_text(out, scratch);
            }
        },
    }
}

fn push_entry(out: &mut String, entry: &Entry) {
    match entry {
        Entry::Null => {}
        _ if entry.number().is_some() => out.push_str(entry.text()),
        _ => push_text(out, entry.text()),
    }
}

fn push_text(out: &mut String, text: &str) {
    // Some spreadsheets also split at semicolons and tabs, which would start a new cell inside this one.
    let is_special = |byte: u8| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t');
    let needs_quotes = text.is_empty() || text.bytes().fold(false, |found, byte| found | is_special(byte));
    if needs_quotes {
        out.push('"');
    }
    if is_formula(text) {
        out.push('\'');
    }
    if needs_quotes {
        out.push_str(&text.replace('"', "\"\""));
        out.push('"');
    } else {
        out.push_str(text);
    }
}

fn is_formula(text: &str) -> bool {
    let start = text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    let opens_one = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) || text.starts_with(['\t', '\r']);
    opens_one && !is_a_phone_number(text)
}

/// Such as `+1 (555) 010-0199`. With no letter it can name no cell, function or program.
fn is_a_phone_number(text: &str) -> bool {
    let Some(rest) = text.strip_prefix('+') else { return false };
    rest.contains(|c: char| c.is_ascii_digit()) && rest.chars().all(|c| c.is_ascii_digit() || " ()-./".contains(c))
}
