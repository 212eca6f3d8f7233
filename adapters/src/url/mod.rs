//! Database URLs as people paste them: which engine they name, their parts, and how to show them.

mod keywords;
mod parts;
mod secrets;

use sandal_core::Dialect;

pub(crate) use self::parts::{Parts, is_pool_option, same_name};
pub use self::secrets::{has_password, mask_url, without_password};
use crate::error::{Error, Result};

const JDBC: &str = "jdbc:";

/// The engine that `url` names. Text without a scheme is the path of a SQLite file, unless it has libpq's form
/// `host=… dbname=…`. A `jdbc:` before the scheme and a `+driver` after it make no difference.
///
/// # Errors
///
/// If the scheme is of no engine that Sandal knows.
pub fn dialect_of(url: &str) -> Result<Dialect> {
    let url = url.trim();
    let (scheme, rest) = split_scheme(url).unwrap_or((String::new(), url));
    match (scheme.as_str(), rest.starts_with("//")) {
        ("postgres" | "postgresql" | "postgis", true) => Ok(Dialect::Postgres),
        ("mysql" | "mysql2" | "mariadb" | "trilogy", true) => Ok(Dialect::Mysql),
        ("mongodb", true) => Ok(Dialect::Mongodb),
        (scheme, _) if is_sqlite(scheme) => Ok(Dialect::Sqlite),
        _ if keywords::parse(url).is_some() => Ok(Dialect::Postgres),
        _ if url.is_empty() || url.contains("://") || has_password(url) => {
            Err(Error::config(format!("`{}` is not a database URL", mask_url(url)))
                .with_hint("use postgres://, mysql://, mongodb://, mongodb+srv://, or the path of a SQLite file"))
        }
        _ => Ok(Dialect::Sqlite),
    }
}

/// Whether `url` says, as JDBC does, that nothing may be written through it.
pub(crate) fn is_read_only(url: &str) -> bool {
    let query = url.split_once('?').map_or("", |(_, query)| query).to_ascii_lowercase();
    query.split('&').any(|pair| pair == "readonly=true")
}

pub(crate) fn is_sqlite(scheme: &str) -> bool {
    ["sqlite", "sqlite3", "file"].contains(&scheme)
}

fn without_jdbc(url: &str) -> &str {
    match url.split_at_checked(JDBC.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(JDBC) => rest,
        _ => url,
    }
}

/// The scheme, in lower case and without its driver, and what follows its colon.
pub(crate) fn split_scheme(url: &str) -> Option<(String, &str)> {
    let (scheme, rest) = without_jdbc(url).split_once(':')?;
    Some((scheme.split('+').next()?.to_ascii_lowercase(), rest))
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
            ("host=db password = 's3 cret' user=a", "host=db password = *** user=a"),
            ("host=db password=s3 cret", "host=db password=***"),
            ("jdbc:mysql://db/shop?user=a@b&password=s3cret", "jdbc:mysql://db/shop?user=a@b&password=***"),
            ("file:data@2/shop.db", "file:data@2/shop.db"),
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
        assert_eq!(without_password("host=db password='a b' dbname=shop"), "host=db dbname=shop");
    }

    #[test]
    fn a_mistyped_url_is_not_taken_for_a_file() {
        for url in ["postgress://ana:s3cret@db/shop", "postgres:/ana:s3cret@db", "host=db password=s3cret too", ""] {
            let error = dialect_of(url).unwrap_err();
            assert!(!error.message().contains("s3cret"), "{error}");
        }
    }
}
