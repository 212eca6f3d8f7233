//! Database URLs: which engine they name, their parts, and how to show them. Nothing here does I/O.

use std::ops::Range;

use percent_encoding::percent_decode_str;
use sandal_core::Dialect;

use crate::{Error, Result};

const MASK: &str = "***";

/// A parameter is secret if its name holds one of these.
const SECRET_NAMES: [&str; 6] = ["password", "passwd", "pwd", "secret", "token", "authmechanismproperties"];

/// The engine that `url` names. Text without a scheme is the path of a SQLite file.
///
/// # Errors
///
/// If the scheme is not one of `postgres`, `postgresql`, `mysql`, `mariadb`, `mongodb`, `mongodb+srv` and `sqlite`.
pub fn dialect_of(url: &str) -> Result<Dialect> {
    let unknown = || {
        Error::config(format!("`{}` is not a database URL", mask_url(url)))
            .with_hint("use postgres://, mysql://, mongodb://, mongodb+srv://, or the path of a SQLite file")
    };
    let url = url.trim();
    let (scheme, rest) = url.split_once(':').unwrap_or_default();
    match (scheme.to_ascii_lowercase().as_str(), rest.starts_with("//")) {
        ("postgres" | "postgresql", true) => Ok(Dialect::Postgres),
        ("mysql" | "mariadb", true) => Ok(Dialect::Mysql),
        ("mongodb" | "mongodb+srv", true) => Ok(Dialect::Mongodb),
        ("sqlite", _) => Ok(Dialect::Sqlite),
        _ if url.is_empty() || url.contains("://") || has_password(url) => Err(unknown()),
        _ => Ok(Dialect::Sqlite),
    }
}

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
    let parameters = url.match_indices('=').scan(0, |from, (equals, _)| {
        let secret = secret_parameter(url, *from..equals);
        *from = secret.as_ref().map_or(equals + 1, |secret| secret.value.start);
        Some(secret)
    });
    login_password(url).into_iter().chain(parameters.flatten())
}

/// From the colon after the user name to the last `@`, since people paste passwords without escaping them.
fn login_password(url: &str) -> Option<Secret> {
    let first_colon = url.find(':')?;
    let has_scheme = url.get(first_colon..)?.starts_with("://");
    let colon = if has_scheme { first_colon + 3 + url.get(first_colon + 3..)?.find(':')? } else { first_colon };
    let at = url.rfind('@').filter(|at| *at > colon)?;
    let before = url.get(..first_colon)?;
    let is_drive = before.rsplit('\\').next()?.len() == 1 && url.get(colon..)?.starts_with(":\\");
    let is_path = is_drive || before.eq_ignore_ascii_case("sqlite");
    (has_scheme || !is_path).then_some(Secret { value: colon + 1..at, whole: colon..at })
}

/// The parameter whose name ends where `before` does, if it is secret.
fn secret_parameter(url: &str, before: Range<usize>) -> Option<Secret> {
    let text = url.get(before.clone())?.trim_end();
    let name_start = text.rfind(['?', '&', ';', ' ', '/']).map_or(0, |separator| separator + 1);
    let name = percent_decode_str(text.get(name_start..)?).decode_utf8_lossy().to_ascii_lowercase();
    if !SECRET_NAMES.iter().any(|secret| name.contains(secret)) {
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

/// The decoded parts of a server's URL. It has no `Debug`, since it holds the password.
pub(crate) struct Parts {
    pub user: Option<String>,
    pub password: Option<String>,
    /// Each host, which may be empty or a socket's folder, and its port.
    pub hosts: Vec<(String, Option<u16>)>,
    pub database: Option<String>,
    pub parameters: Vec<(String, String)>,
    masked: String,
}

impl Parts {
    /// Takes several hosts and an empty host, which general URL parsers refuse.
    pub fn parse(url: &str) -> Result<Self> {
        let masked = mask_url(url);
        // With a stray `?`, the start of a password would be taken for a host or port, so no part is quoted.
        let malformed = |problem: &str| {
            Error::config(format!("the database URL has {problem}"))
                .with_hint("percent-encode any of `:/?#@%&` in a user name or password")
        };
        let decode = |text: &str| match percent_decode_str(text).decode_utf8() {
            Ok(text) => Ok(text.into_owned()),
            Err(_) => Err(malformed("an escape that is not UTF-8")),
        };
        let present = |text: &str| decode(text).map(|text| Some(text).filter(|text| !text.is_empty()));

        let (_, rest) = url.split_once("://").ok_or_else(|| malformed("no scheme"))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));
        let hosts = hosts.split(',').map(|host| {
            let (name, port) = host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((host, ""));
            let port = Some(port).filter(|port| !port.is_empty()).map(str::parse).transpose();
            Ok((decode(name.trim_matches(['[', ']']))?, port.map_err(|_| malformed("a port that is not a number"))?))
        });
        let parameters = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
            let (name, value) = pair.split_once('=').ok_or_else(|| malformed("a parameter without a value"))?;
            Ok((decode(name)?, decode(value)?))
        });
        Ok(Self {
            user: present(user)?,
            password: present(password)?,
            hosts: hosts.collect::<Result<_>>()?,
            database: present(database)?,
            parameters: parameters.collect::<Result<_>>()?,
            masked,
        })
    }

    /// The error for a parameter that the engine does not take.
    pub fn unknown_parameter(&self, name: &str, known: &[&str]) -> Error {
        let name = if self.masked.contains(name) { name } else { MASK };
        Error::config(format!("the database URL has the unknown parameter `{name}`"))
            .with_hint(format!("the known ones are {}", known.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_masked_however_they_are_written() {
        for (url, masked) in [
            ("postgres://ana:s3cret@db:5432/shop", "postgres://ana:***@db:5432/shop"),
            ("postgres://ana:s3@c/r?e#t@db/shop", "postgres://ana:***@db/shop"),
            ("mysql://db/shop?PassWord=s3&cret&ssl-mode=REQUIRED", "mysql://db/shop?PassWord=***&ssl-mode=REQUIRED"),
            ("postgres://db/shop?pass%77ord=s3cret", "postgres://db/shop?pass%77ord=***"),
            ("postgres://db:1/shop?password=s3@cret", "postgres://db:***"),
            ("host=db password = 's3 cret'", "host=db password =***"),
            ("ana:s3cret@db/shop", "ana:***@db/shop"),
            ("mongodb://a:1,b:2/shop?replicaSet=r", "mongodb://a:1,b:2/shop?replicaSet=r"),
            (r"ana:\s3cret@db/shop", "ana:***@db/shop"),
            (r"C:\data@2\shop.db", r"C:\data@2\shop.db"),
            ("sqlite:data@2/shop.db", "sqlite:data@2/shop.db"),
        ] {
            assert_eq!(mask_url(url), masked);
            assert_eq!(has_password(url), url != masked, "{url}");
        }
    }

    #[test]
    fn passwords_are_removed_with_their_separators() {
        assert_eq!(without_password("postgres://ana:x@db/shop?password=y&port=1"), "postgres://ana@db/shop?port=1");
        assert_eq!(without_password("postgres://db/shop?port=1&password=y"), "postgres://db/shop?port=1");
    }

    #[test]
    fn a_mistyped_url_is_not_taken_for_a_file() {
        for url in ["postgress://ana:s3cret@db/shop", "postgres:/ana:s3cret@db", "host=db password=s3cret", ""] {
            let error = dialect_of(url).unwrap_err();
            assert!(!error.message().contains("s3cret"), "{error}");
        }
    }
}
