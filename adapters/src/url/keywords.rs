//! libpq's other form of a connection string: `host=db port=5432 password='it\'s'`.

use std::ops::Range;

/// One of these must be among the names, so that a file called `a=b.db` stays a file.
const TELLING_NAMES: [&str; 6] = ["host", "hostaddr", "port", "dbname", "user", "service"];

pub(super) struct Keyword<'a> {
    pub name: &'a str,
    pub value: String,
    /// The value as it is written, with its quotes.
    pub written: Range<usize>,
    /// From its name to the next name.
    pub whole: Range<usize>,
}

/// The settings of `text`, if it has this form.
pub(super) fn parse(text: &str) -> Option<Vec<Keyword<'_>>> {
    let offset = |rest: &str| text.len() - rest.len();
    let (mut keywords, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let start = offset(rest);
        let (name, after) = rest.split_once('=')?;
        let (name, written) = (name.trim_end(), after.trim_start());
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_') {
            return None;
        }
        let (value, after) = value(written)?;
        rest = after.trim_start();
        keywords.push(Keyword { name, value, written: offset(written)..offset(after), whole: start..offset(rest) });
    }
    keywords.iter().any(|keyword| TELLING_NAMES.contains(&keyword.name)).then_some(keywords)
}

/// The value that `text` starts with, and what follows it.
fn value(text: &str) -> Option<(String, &str)> {
    let is_quoted = text.starts_with('\'');
    let (mut value, mut chars) = (String::new(), text.strip_prefix('\'').unwrap_or(text).chars());
    loop {
        let rest = chars.as_str();
        match chars.next() {
            Some('\\') => value.push(chars.next()?),
            Some('\'') if is_quoted => return Some((value, chars.as_str())),
            Some(c) if is_quoted || !c.is_whitespace() => value.push(c),
            _ => return (!is_quoted).then_some((value, rest)),
        }
    }
}
