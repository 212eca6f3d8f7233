//! The passwords in a URL.

use std::ops::Range;

use percent_encoding::percent_decode_str;

use super::{is_sqlite, keywords, without_jdbc};

pub(super) const MASK: &str = "***";

/// A parameter is secret if its name holds one of these.
const SECRET_NAMES: [&str; 6] = ["password", "passwd", "pwd", "secret", "token", "authmechanismproperties"];

/// `url` with every password replaced by `***`, whether it follows the user name or is a parameter.
///
/// It accepts any text. Where a malformed URL leaves doubt about where the password ends, it hides more.
///
/// ```
/// let masked = sandal_adapters::mask_url("postgres://ana:hunter2@db/shop?password=hunter2&sslmode=require");
/// assert_eq!(masked, "postgres://ana:***@db/shop?password=***&sslmode=require");
/// ```
pub fn mask_url(url: &str) -> String {
    replace(url, secrets(url).map(|secret| secret.value), MASK)
}

/// `url` with its passwords left out, for storing.
pub fn without_password(url: &str) -> String {
    let stripped = replace(url, secrets(url).map(|secret| secret.whole), "");
    stripped.trim_end_matches(['?', '&']).to_owned()
}

/// Whether `url` holds a password.
pub fn has_password(url: &str) -> bool {
    secrets(url).any(|secret| !secret.value.is_empty())
}

struct Secret {
    value: Range<usize>,
    /// The value with its name and separator.
    whole: Range<usize>,
}

fn secrets(url: &str) -> impl Iterator<Item = Secret> {
    match keywords::parse(url) {
        Some(keywords) if !url.contains("://") => {
            let secret = keywords.into_iter().filter(|keyword| is_secret(keyword.name));
            secret.map(|keyword| Secret { value: keyword.written, whole: keyword.whole }).collect()
        }
        _ => secrets_of_url(url),
    }
    .into_iter()
}

fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_NAMES.iter().any(|secret| name.contains(secret))
}

fn secrets_of_url(url: &str) -> Vec<Secret> {
    let parameters = url.match_indices('=').scan(0, |from, (equals, _)| {
        let secret = secret_parameter(url, *from..equals);
        *from = secret.as_ref().map_or(equals + 1, |secret| secret.value.start);
        Some(secret)
    });
    login_password(url).into_iter().chain(parameters.flatten()).collect()
}

/// From the colon after the user name to the last `@`, since people paste passwords without escaping them.
fn login_password(url: &str) -> Option<Secret> {
    let start = url.len() - without_jdbc(url).len();
    let first_colon = start + url.get(start..)?.find(':')?;
    let has_scheme = url.get(first_colon..)?.starts_with("://");
    let colon = if has_scheme { first_colon + 3 + url.get(first_colon + 3..)?.find(':')? } else { first_colon };
    let at = url.rfind('@').filter(|at| *at > colon)?;
    let before = url.get(start..first_colon)?;
    let is_drive = before.rsplit('\\').next()?.len() == 1 && url.get(colon..)?.starts_with(":\\");
    let is_path = is_drive || is_sqlite(&before.to_ascii_lowercase());
    (has_scheme || !is_path).then_some(Secret { value: colon + 1..at, whole: colon..at })
}

/// The parameter whose name ends where `before` does, if it is secret.
fn secret_parameter(url: &str, before: Range<usize>) -> Option<Secret> {
    let text = url.get(before.clone())?.trim_end();
    let name_start = text.rfind(['?', '&', ';', ' ', '/']).map_or(0, |separator| separator + 1);
    let name = percent_decode_str(text.get(name_start..)?).decode_utf8_lossy();
    if !is_secret(&name) {
        return None;
    }
    // An `&` ends the value only if another `name=` follows.
    let start = before.end + 1;
    let rest = url.get(start..)?;
    let names_parameter = |next: &str| {
        let after_name = next.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '-');
        after_name.len() < next.len() && after_name.starts_with('=')
    };
    let next = rest.match_indices('&').map(|(at, _)| at).find(|at| rest.get(at + 1..).is_some_and(names_parameter));
    let end = next.map_or(url.len(), |at| start + at);
    Some(Secret { value: start..end, whole: before.start + name_start..(end + 1).min(url.len()) })
}

fn replace(text: &str, ranges: impl Iterator<Item = Range<usize>>, with: &str) -> String {
    let mut ranges: Vec<_> = ranges.collect();
    ranges.sort_by_key(|range| range.start);
    let (mut out, mut done) = (String::new(), 0);
    for range in ranges {
        if let Some(kept) = text.get(done..range.start) {
            out.extend([kept, with]);
        }
        done = done.max(range.end);
    }
    out + text.get(done..).unwrap_or_default()
}
