//! Reads the text that commands work on: an argument, a file, standard input or a stream of JSON lines.

use std::fs::File;
use std::io::{self, BufRead, IsTerminal, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::mpsc::{Receiver, channel};

use crate::args::Source;
use crate::failure::{Failure, Result};
use crate::secrets::Secrets;

/// Drops a byte order mark and converts the UTF-16 that one announces. Other bytes pass through unchanged.
fn decoded(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// The whole of a text file.
pub fn read_file(path: &Path) -> io::Result<String> {
    io::read_to_string(decoded(File::open(path)?))
}

/// A file of settings. toml's own errors quote the line and its values, which may hold a password or a token.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read_file(path).map_err(|error| unreadable(path, &error))?;
    toml::from_str(&text).map_err(|error| {
        let line = error.span().and_then(|span| text.get(..span.start)).map_or(1, |before| before.split('\n').count());
        let cause = match error.message().rsplit_once(", expected ") {
            Some((found, expected)) if found.starts_with("invalid") => format!("expected {expected}"),
            _ => Secrets::default().mask(error.message()),
        };
        Failure::usage(format_args!("`{}`, line {line}: {cause}", path.display()))
    })
}

/// The fault for a file that cannot be read.
pub fn unreadable(path: &Path, error: &io::Error) -> Failure {
    let failure = Failure::usage(format_args!("cannot read `{}`: {error}", path.display()));
    if error.kind() == io::ErrorKind::InvalidData { failure.hint("save it as UTF-8") } else { failure }
}

/// A file, or standard input when there is no path or the path is `-`.
pub fn open(path: Option<&Path>) -> Result<io::BufReader<impl Read + Send + use<>>> {
    let source: Box<dyn Read + Send> = match path.filter(|path| *path != "-") {
        Some(path) => Box::new(File::open(path).map_err(|error| unreadable(path, &error))?),
        None => Box::new(io::stdin()),
    };
    Ok(io::BufReader::with_capacity(64 * 1024, decoded(source)))
}

impl Source {
    /// The query from the argument, else the file, else standard input.
    ///
    /// Reading stops just past `limit` bytes: that is enough for the guard to refuse the text as too long.
    pub fn text(&self, limit: usize) -> Result<String> {
        if let Some(query) = self.query.as_ref().filter(|query| *query != "-") {
            return Ok(query.clone());
        }
        if self.query.is_none() && self.file.is_none() && io::stdin().is_terminal() {
            return Err(
                Failure::usage("no query given").hint("pass it as an argument, with `--file`, or through a pipe")
            );
        }
        let fault = |error| unreadable(Path::new(&self.origin()), &error);
        let mut bytes = Vec::new();
        open(self.file.as_deref())?.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes).map_err(fault)?;
        if bytes.len() > limit {
            return Ok(String::from_utf8_lossy(&bytes).into_owned());
        }
        String::from_utf8(bytes).map_err(|error| fault(io::Error::new(io::ErrorKind::InvalidData, error)))
    }

    /// What diagnostics call the query's source.
    pub fn origin(&self) -> String {
        self.file.as_ref().map_or_else(|| "query".to_owned(), |path| path.display().to_string())
    }

    /// The `--jsonl` stream. `limit` is the longest query; a line may be longer, for escapes and parameters.
    pub fn requests(&self, params: &[String], limit: usize) -> Result<Requests<impl BufRead + Send + use<>>> {
        if self.query.as_ref().is_some_and(|query| query != "-") || !params.is_empty() {
            return Err(Failure::usage("`--jsonl` takes its queries and parameters from standard input or `--file`")
                .hint("use `--json` for one query"));
        }
        let longest = (limit as u64).saturating_mul(6).saturating_add(16 << 20);
        Ok(Requests { source: open(self.file.as_deref())?, line: Vec::new(), number: 0, longest })
    }
}

/// Reads ahead on a thread of its own, so that waiting for input can be raced against Ctrl-C or a timer.
pub fn in_background<T: Send + 'static>(mut items: impl Iterator<Item = T> + Send + 'static) -> Receiver<T> {
    let (sender, receiver) = channel(8);
    std::thread::spawn(move || items.all(|item| sender.blocking_send(item).is_ok()));
    receiver
}

/// One line of `--jsonl` input.
#[derive(Deserialize)]
pub struct Request {
    pub query: String,
    /// Left as written, so that a long number keeps its digits.
    params: Option<Vec<Box<RawValue>>>,
}

impl Request {
    /// The JSON text of each parameter.
    pub fn params(&self) -> impl Iterator<Item = &str> {
        self.params.iter().flatten().map(|param| param.get())
    }
}

/// The requests of a `--jsonl` stream. Blank lines are skipped, and a bad line yields what is wrong with it.
pub struct Requests<R> {
    source: R,
    line: Vec<u8>,
    number: u64,
    longest: u64,
}

impl<R: BufRead> Requests<R> {
    pub fn next(&mut self) -> io::Result<Option<std::result::Result<Request, String>>> {
        loop {
            self.line.clear();
            self.number += 1;
            let length = self.source.by_ref().take(self.longest).read_until(b'\n', &mut self.line)?;
            if length == 0 {
                return Ok(None);
            }
            if length as u64 == self.longest && !self.line.ends_with(b"\n") {
                self.source.skip_until(b'\n')?;
                return Ok(Some(Err(format!("line {} is longer than {} bytes", self.number, self.longest))));
            }
            // Files joined with `cat` carry a byte order mark at each seam.
            let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii();
            if !line.is_empty() {
                return Ok(Some(
                    parse(line).map_err(|cause| format!("line {} is not a request: {cause}", self.number)),
                ));
            }
        }
    }
}

fn parse(line: &[u8]) -> std::result::Result<Request, String> {
    if !line.starts_with(b"{") {
        return Err("it is not a JSON object".to_owned());
    }
    serde_json::from_slice(line).map_err(|error| error.to_string().replace(" at line 1 column", " at column"))
}

/// Advice for a line that [`Requests`] could not read.
pub const REQUEST_HINT: &str = r#"write one JSON object a line, such as {"query": "SELECT 1", "params": []}"#;
