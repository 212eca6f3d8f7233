//! What must hold for any input. The fuzz targets call these functions, and the tests replay seeds and findings
//! through them.

mod authorizer;
mod ledger;
mod verdicts;

use sandal_adapters::{mask_url, without_password};
use sandal_core::{Catalog, Decision, Dialect, Guard, Policy};

/// Any text as PostgreSQL.
pub fn postgres(text: &str) {
    verdicts::hold(Dialect::Postgres, text);
}

/// Any text as MySQL.
pub fn mysql(text: &str) {
    verdicts::hold(Dialect::Mysql, text);
}

/// Any text as SQLite, with SQLite's own authorizer as a second opinion.
pub fn sqlite(text: &str) {
    let verdict = verdicts::hold(Dialect::Sqlite, text);
    if let Some(query) = verdict.query.as_deref().filter(|_| !verdict.plan().explains_write) {
        assert_eq!(authorizer::objection(query), None, "SQLite does not take this for a read: {query:?}");
    }
}

/// Any text as a MongoDB command or a line of mongosh.
pub fn mongodb(text: &str) {
    verdicts::hold(Dialect::Mongodb, text);
}

/// Any text as a policy file: an error says where, and no policy lets destruction run unasked.
pub fn policy(text: &str) {
    let policy = match Policy::from_toml(text) {
        Ok(policy) => policy,
        Err(error) => {
            assert!(!error.message.is_empty(), "an error without a message");
            assert!(error.line.is_none_or(|line| (1..=text.split('\n').count()).contains(&line)), "{error}");
            return;
        }
    };
    let guard = Guard::new(Dialect::Postgres, policy);
    for query in ["DELETE FROM users", "DROP TABLE users", "DROP DATABASE shop", "GRANT ALL ON users TO PUBLIC"] {
        assert_ne!(guard.check(query).decision, Decision::Allow, "{query}");
    }
    assert_eq!(guard.check("SELECT 1; SELECT 2").decision, Decision::Block);
    if let Some(rows) = guard.check("SELECT id FROM users").row_limit {
        assert!(rows <= guard.policy().limits.max_rows, "{rows} rows are more than the policy's most");
    }
}

/// Any text as a saved catalog: it is refused with a reason, or a guard can judge each of its tables.
pub fn catalog(text: &str) {
    match Catalog::from_json(text, Dialect::Postgres) {
        Ok(catalog) => verdicts::hold_with_catalog(&catalog),
        Err(error) => assert!(!error.to_string().is_empty(), "an error without a message"),
    }
}

/// Any text as a column of the ledger's records, whose name is on the first line.
pub fn ledger(text: &str) {
    if let Some((column, value)) = text.split_once('\n') {
        ledger::hold(column, value);
    }
}

/// Any text as a URL: wherever a standard parser finds the password `hunter2`, masking removes it.
pub fn url(text: &str) {
    const SECRET: &str = "hunter2";
    let outputs = [mask_url(text), without_password(text)];
    let Ok(parsed) = url::Url::parse(text) else { return };
    let is_secret = parsed.password().is_some_and(|password| password.contains(SECRET))
        || parsed.query_pairs().any(|(name, value)| name == "password" && value.contains(SECRET));
    // The parser drops tabs and line ends, which no driver does.
    let is_literal = !text.contains(['\t', '\n', '\r']) && text.matches(SECRET).count() == 1;
    if is_secret && is_literal && text.contains("://") && parsed.as_str().matches(SECRET).count() == 1 {
        assert!(outputs.iter().all(|output| !output.contains(SECRET)), "the password survives in {outputs:?}");
    }
}
