//! Parameters: the engines' own, and the styles of drivers that substitute them in the text.

use std::{borrow::Cow, ops::Range};

use rustc_hash::FxHashMap;

use super::tokens::{Kind, Tokens};
use crate::{Dialect, Finding, Placeholders, Rule, Span, finding::Stop};

/// A parameter, where it stands in a query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placeholder {
    /// Its text.
    pub span: Span,
    /// Its position among the caller's parameters, from 0.
    pub position: usize,
    /// Its name, if it has one.
    pub name: Option<String>,
}

pub(crate) fn list(tokens: &Tokens<'_>) -> Vec<Placeholder> {
    let placeholder = |at: usize| Placeholder {
        span: tokens.span(at..at + 1),
        position: tokens.get(at).link as usize,
        name: if let Spelling::Named(name) = spelling(tokens.word(at)) { Some(name.to_owned()) } else { None },
    };
    tokens.statement().filter(|at| tokens.kind(*at) == Kind::Param).map(placeholder).collect()
}

/// No engine takes more.
const MOST_PARAMETERS: usize = 65_535;

/// The text as the engine's scanner can read it, at the same offsets.
pub(super) struct Masked<'a> {
    pub text: Cow<'a, str>,
    /// Where the driver would put a value.
    pub marks: Vec<Range<usize>>,
}

pub(super) fn mask(text: &str, dialect: Dialect, style: Placeholders) -> Masked<'_> {
    let mut masked = Masked { text: text.into(), marks: Vec::new() };
    let mut overwrite = |range: Range<usize>, with: &str| {
        let padded = with.to_owned() + &" ".repeat(range.len() - with.len());
        masked.text.to_mut().replace_range(range, &padded);
    };
    if text.starts_with('\u{feff}') {
        overwrite(0..3, "");
    }
    let sign = match style {
        Placeholders::Native => return masked,
        Placeholders::Pyformat => '%',
        Placeholders::Named => ':',
    };
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut resume = 0;
    for (at, _) in text.match_indices(sign) {
        let Some((before, after)) = text.split_at_checked(at).filter(|_| at >= resume) else { continue };
        let after = after.get(1..).unwrap_or_default();
        let name_length = |from: &str| from.find(|c| !is_word(c)).unwrap_or(from.len());
        let length = match (style, after.chars().next()) {
            (Placeholders::Pyformat, Some('%')) => {
                // The spare byte goes outside the operator that the sign belongs to.
                overwrite(at..at + 2, if before.ends_with(['<', '>', '@', '~']) { "%" } else { " %" });
                resume = at + 2;
                continue;
            }
            (Placeholders::Pyformat, Some('s')) => 2,
            (Placeholders::Pyformat, Some('(')) => {
                let name = after.get(1..).unwrap_or_default();
                match name.find(['(', ')']).filter(|end| name.get(*end..).is_some_and(|rest| rest.starts_with(")s"))) {
                    Some(end) => end + 4,
                    None => continue,
                }
            }
            (Placeholders::Named, Some(first)) if is_word(first) && !first.is_ascii_digit() => {
                if before.ends_with(|c| is_word(c) || c == ':' || c == '\\') {
                    continue;
                }
                1 + name_length(after)
            }
            _ => continue,
        };
        resume = at + length;
        overwrite(at..resume, if dialect == Dialect::Postgres { "$1" } else { "?" });
        masked.marks.push(at..resume);
    }
    masked
}

/// Gives each parameter token its position, and lists the parameters' names.
pub(super) fn number(
    tokens: &mut Tokens<'_>,
    marks: &[Range<usize>],
    style: Placeholders,
) -> Result<Vec<Option<String>>, Stop> {
    let refuse = |message: &str, range: Range<usize>| {
        Finding::new(Rule::BadParameter, message, Some(Span::new(range.start, range.end)))
    };
    for mark in marks {
        // A driver that pastes values in would let one end the string, or join the word before it.
        let at = tokens.at_offset(mark.start);
        let touches = |other: usize, offset: usize, edge: fn(Range<usize>) -> usize| {
            let is_value =
                tokens.is_name(other) || matches!(tokens.kind(other), Kind::Text | Kind::Number | Kind::Param);
            edge(tokens.get(other).range()) == offset && (is_value || tokens.word(other).ends_with('&'))
        };
        let stands_alone = tokens.kind(at) == Kind::Param
            && tokens.get(at).range().start == mark.start
            && tokens.get(at).range().end <= mark.end
            && !touches(at.wrapping_sub(1), mark.start, |range| range.end)
            && !touches(at + 1, mark.end, |range| range.start);
        match tokens.list.get_mut(at).filter(|_| stands_alone) {
            Some(token) => (token.end, token.link) = (mark.end as u32, 1),
            None => {
                let escape = if style == Placeholders::Named { "`\\:` for a colon" } else { "`%%` for a percent sign" };
                let finding = refuse("a placeholder stands inside a string, comment or word", mark.clone());
                return Err(finding
                    .hinting(format!("put it where a whole value would stand, or write {escape}"))
                    .into());
            }
        }
    }
    if style == Placeholders::Pyformat && tokens.dialect == Dialect::Postgres {
        // An operator can start a clause there, and an edit must not come between the two signs of its `%%`.
        for token in tokens.list.iter_mut().filter(|token| token.kind == Kind::Operator && token.start > 0) {
            token.start -= u32::from(tokens.text.get(token.start as usize - 1..=token.start as usize) == Some("%%"));
        }
    }
    let mut names: Vec<Option<String>> = Vec::new();
    let mut positions = FxHashMap::default();
    for token in tokens.list.iter_mut().filter(|token| token.kind == Kind::Param) {
        let written = tokens.text.get(token.range()).unwrap_or_default();
        if style != Placeholders::Native && token.link == 0 {
            return Err(refuse("this placeholder is not in the driver's style", token.range()).into());
        }
        let position = match spelling(written) {
            Spelling::Next => names.len(),
            Spelling::Numbered(number) => number.wrapping_sub(1),
            Spelling::Named(_) => *positions.entry(written).or_insert(names.len()),
        };
        if position >= MOST_PARAMETERS {
            return Err(refuse("parameters are numbered from 1 to 65535", token.range()).into());
        }
        names.resize(names.len().max(position + 1), None);
        if let (Spelling::Named(name), Some(slot)) = (spelling(written), names.get_mut(position)) {
            slot.get_or_insert_with(|| name.to_owned());
        }
        token.link = position as u32;
    }
    Ok(names)
}

pub(crate) enum Spelling<'a> {
    /// `?` or `%s`.
    Next,
    /// `$1` or `?1`.
    Numbered(usize),
    Named(&'a str),
}

pub(crate) fn spelling(written: &str) -> Spelling<'_> {
    let rest = written.get(1..).unwrap_or_default();
    match written {
        "?" | "%s" => Spelling::Next,
        _ if written.starts_with('%') => Spelling::Named(rest.get(1..rest.len().saturating_sub(2)).unwrap_or(rest)),
        _ if written.starts_with(['$', '?']) && rest.bytes().all(|byte| byte.is_ascii_digit()) => {
            Spelling::Numbered(rest.parse().unwrap_or(0))
        }
        _ => Spelling::Named(rest),
    }
}

/// Replaces each `:name` outside strings and comments.
pub(crate) fn replace_names(
    dialect: Dialect,
    text: &str,
    mut replace: impl FnMut(&str) -> Result<String, String>,
) -> Result<String, String> {
    let masked = mask(text, dialect, Placeholders::Named);
    let syntax = crate::syntax::Syntax::new(dialect, Placeholders::Named, "");
    let tokens = super::scan(text, masked.text, syntax).map_err(|finding| finding.message)?;
    let (mut replaced, mut copied) = (String::new(), 0);
    for mark in &masked.marks {
        let token = tokens.get(tokens.at_offset(mark.start));
        if token.kind == Kind::Param && token.range().start == mark.start {
            replaced += text.get(copied..mark.start).unwrap_or_default();
            replaced += &replace(text.get(mark.start + 1..mark.end).unwrap_or_default())?;
            copied = mark.end;
        }
    }
    Ok(replaced + text.get(copied..).unwrap_or_default())
}

/// SQL of our own, as a driver that substitutes placeholders must be given it.
pub(crate) fn escaped(sql: String, style: Placeholders) -> String {
    match style {
        Placeholders::Native => sql,
        Placeholders::Pyformat => sql.replace('%', "%%"),
        Placeholders::Named => {
            let mut escaped = sql.clone();
            for mark in mask(&sql, Dialect::Postgres, style).marks.iter().rev() {
                escaped.insert(mark.start, '\\');
            }
            escaped
        }
    }
}
