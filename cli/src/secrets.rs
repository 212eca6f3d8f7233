//! Keeps passwords and keys out of chats, line history, prompts and messages.
//!
//! The guard finds a query's secrets by the engine's own tokens, and a result loses whole cells. Only a sentence, which
//! no lexer reads, is searched by its words.

use std::sync::{Arc, Mutex, PoisonError};

use percent_encoding::percent_decode_str;
use sandal_adapters::{Dialect, Guard, Policy, has_password, mask_url};
use serde_json::Value;

use crate::model::Provider;
use crate::shell::intent;

const MASK: &str = "***";

/// A shorter secret is too likely to be an ordinary word too.
const SHORTEST_KNOWN: usize = 6;

/// A shorter word that starts as a provider's keys do is taken for something else.
const SHORTEST_KEY: usize = 20;

/// How the names of secrets end, without underscores: `SOURCE_PASSWORD`, `changeUserPassword`, `pgp_sym_encrypt`.
const SECRET_ENDINGS: [&str; 17] = [
    "password",
    "passwords",
    "passwd",
    "pwd",
    "passphrase",
    "passwordhash",
    "passworddigest",
    "secret",
    "token",
    "apikey",
    "secretkey",
    "accesskey",
    "privatekey",
    "credential",
    "credentials",
    "crypt",
    "authenticationstring",
];

/// Keywords and calls that take a secret without naming it: `IDENTIFIED BY '…'`, `db.auth("ana", "…")`.
const TAKE_A_SECRET: [&str; 8] =
    ["identified", "auth", "pass", "createuser", "updateuser", "adduser", "rekey", "hexkey"];

/// What may stand between a secret's name and its value in a sentence.
const LINKING_WORDS: [&str; 7] = ["", "=", "is", "to", "by", "as", "with"];

const QUOTES: [char; 3] = ['\'', '"', '`'];

/// Whether a column, field or keyword of this name holds a secret.
fn names_a_secret(name: &str) -> bool {
    let name: String = name.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect();
    SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether a value in this query, or a parameter of it, may be a secret.
pub fn speaks_of_a_secret(query: &str) -> bool {
    let words = || query.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_ascii_lowercase);
    let sets_a_file_key = words().any(|word| word == "pragma" || word == "attach") && words().any(|word| word == "key");
    sets_a_file_key
        || words().any(|word| names_a_secret(&word) || TAKE_A_SECRET.contains(&word.as_str()))
        || query.split(|c: char| c.is_whitespace() || QUOTES.contains(&c)).any(is_a_credential)
}

/// A key, a URL with its password, or `password=…`.
fn is_a_credential(word: &str) -> bool {
    is_a_key(word) || ((word.contains("://") || (word.contains('=') && !word.contains('@'))) && has_password(word))
}

fn is_a_key(word: &str) -> bool {
    word.len() >= SHORTEST_KEY && Provider::of_key(word).is_some()
}

/// The secrets that this run has met. Clones share them.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<Vec<String>>>);

impl Secrets {
    pub fn learn(&self, secret: &str) {
        if secret.len() >= SHORTEST_KNOWN {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).push(secret.to_owned());
        }
    }

    /// Learns the password in a URL, unless it is a word that the masked URL shows too, as in `postgres:postgres`.
    pub fn learn_from(&self, url: &str) {
        let public = mask_url(url);
        for password in masked_parts(url, &public).into_iter().filter(|password| !public.contains(password)) {
            self.learn(password);
            self.learn(&percent_decode_str(password).decode_utf8_lossy());
        }
    }

    /// The query as it may be kept or sent.
    pub fn mask_query(&self, dialect: Dialect, query: &str) -> String {
        let guard = Guard::new(dialect, Policy::default());
        let hidden = guard.hide_secrets(query);
        // The guard does not know a provider's key by its shape.
        let missed_one = hidden == query && query.contains('\'') && speaks_of_a_secret(query);
        self.mask_known(&if missed_one { guard.redact(query) } else { hidden })
    }

    /// A query's parameters, which are all hidden if one may be a secret.
    pub fn mask_params(&self, query: &str, mut params: Value) -> Value {
        if speaks_of_a_secret(query) {
            return MASK.into();
        }
        self.mask_json(&mut params);
        params
    }

    /// What a person typed, which may be a query or a sentence.
    pub fn mask_entry(&self, dialect: Dialect, entry: &str) -> String {
        if intent::is_plainly_a_query(entry.trim()) {
            return self.mask_query(dialect, entry);
        }
        // A question can quote a statement, and a statement in lower case can pass for a question.
        let may_hold_a_statement = speaks_of_a_secret(entry) && entry.contains(['=', '(', '$', ';']);
        if may_hold_a_statement { self.mask(&self.mask_query(dialect, entry)) } else { self.mask(entry) }
    }

    /// Whether a line that was typed holds anything that may be a secret.
    pub fn are_in(&self, dialect: Dialect, line: &str) -> bool {
        let has_text_value = line.contains(['\'', '"', '$']);
        (has_text_value && speaks_of_a_secret(line)) || self.mask_entry(dialect, line) != line
    }

    /// Text that no lexer reads, such as a question or a message, without known secrets, keys, the passwords of URLs,
    /// and what is quoted after a secret's name.
    pub fn mask(&self, text: &str) -> String {
        let known = self.mask_known(text);
        let (mut masked, mut rest, mut follows_a_name) = (String::new(), known.as_str(), false);
        while let Some(piece) = rest.split_inclusive(char::is_whitespace).next() {
            let word = piece.trim_end();
            if follows_a_name && let Some(length) = quoted_length(rest) {
                masked.push_str(MASK);
                rest = rest.get(length..).unwrap_or("");
                follows_a_name = false;
                continue;
            }
            masked.push_str(&piece.replacen(word, &mask_word(word), 1));
            follows_a_name = names_a_secret(word)
                || word.eq_ignore_ascii_case("identified")
                || (follows_a_name && LINKING_WORDS.contains(&word.to_ascii_lowercase().as_str()));
            rest = rest.get(piece.len()..).unwrap_or("");
        }
        masked
    }

    /// Masks each string within a value, and the whole of each field that is named as a secret.
    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    if names_a_secret(name) && !field.is_null() {
                        *field = MASK.into();
                    } else {
                        self.mask_json(field);
                    }
                }
            }
            _ => {}
        }
    }

    fn mask_known(&self, text: &str) -> String {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }
}

/// What each mask in `masked` stands for in `text`.
fn masked_parts<'a>(text: &'a str, masked: &str) -> Vec<&'a str> {
    let (mut rest, mut parts) = (text, Vec::new());
    for kept in masked.rsplit(MASK) {
        let Some((before, part)) = rest.rsplit_once(kept) else { break };
        parts.push(part);
        rest = before;
    }
    parts
}

fn mask_word(word: &str) -> String {
    let bare = word.trim_matches(|c: char| c.is_ascii_punctuation() && c != '-' && c != '_');
    if is_a_key(bare) {
        word.replace(bare, MASK)
    } else if is_a_credential(word) {
        mask_url(word)
    } else {
        word.to_owned()
    }
}

/// The length of the quoted text that `text` starts with. A quote closes it only at the end of a word.
fn quoted_length(text: &str) -> Option<usize> {
    let quote = text.chars().next().filter(|first| QUOTES.contains(first))?;
    let closes = |end: &usize| {
        !text.get(*end..).is_some_and(|rest| rest.starts_with(|c: char| c.is_alphanumeric() || c == quote))
    };
    Some(text.match_indices(quote).skip(1).map(|(at, _)| at + 1).find(closes).unwrap_or(text.len()))
}

/// Enough of a key to tell it from another.
pub fn key_tail(key: &str) -> String {
    let tail = key.len().checked_sub(4).filter(|start| *start >= 12).and_then(|start| key.get(start..));
    format!("{MASK}{}", tail.unwrap_or(""))
}

#[cfg(test)]
mod tests {
    use sandal_adapters::Dialect::{Mongodb, Mysql, Postgres, Sqlite};
    use serde_json::json;

    use super::Secrets;

    #[test]
    fn a_query_that_speaks_of_a_secret_loses_its_values() {
        for (dialect, query) in [
            (Postgres, "ALTER ROLE ana PASSWORD 'it''s hunter2'"),
            (Postgres, "alter role ana password /* new */ $x$hunter2$x$"),
            (Postgres, "ALTER ROLE ana PASSWORD 'hunter2"),
            (Postgres, "SELECT * FROM dblink('postgres://ana:hunter2@db/shop', 'SELECT 1') AS t (n int)"),
            (Postgres, "SELECT pgp_sym_decrypt(card, 'hunter2') FROM cards"),
            (Postgres, "INSERT INTO users (name, password_hash) VALUES ('ana', 'hunter2')"),
            (Mysql, "CREATE USER ana IDENTIFIED\nWITH caching_sha2_password BY \"hunter2\""),
            (Mysql, "START REPLICA USER='ana' PASSWORD='hunter2'"),
            (Sqlite, "PRAGMA key = 'hunter2'"),
            (Mongodb, r#"db.createUser({user: "ana", pwd: "hunter2"})"#),
            (Mongodb, "db.getSiblingDB('admin').auth('ana', 'hunter2')"),
        ] {
            let masked = Secrets::default().mask_query(dialect, query);
            assert!(!masked.contains("hunter2"), "{masked}");
        }
        let ordinary = "SELECT 'http://example.com:8080/a' FROM users WHERE email='ana@example.com' AND at > '10:30'";
        assert_eq!(Secrets::default().mask_query(Postgres, ordinary), ordinary);
    }

    #[test]
    fn prose_loses_only_its_secrets() {
        let secrets = Secrets::default();
        secrets.learn_from("postgres://ana:sword%66ish@db/shop");
        for (text, masked) in [
            ("is swordfish right?", "is *** right?"),
            (".connect mysql://ana:a@hunter2é@db/shop now", ".connect mysql://ana:***@db/shop now"),
            ("host=db password=hunter2 port=1", "host=db password=*** port=1"),
            ("why does PASSWORD  'it''s hunter2' fail for 'ana'?", "why does PASSWORD  *** fail for 'ana'?"),
            ("my key is sk-proj-hunter2hunter2hunter2.", "my key is ***."),
        ] {
            assert_eq!(secrets.mask(text), masked);
        }
        let ordinary = "who reset their password at http://example.com:8080/a or wrote to 'ana@example.com'?";
        assert_eq!(secrets.mask(ordinary), ordinary);
    }

    #[test]
    fn a_row_loses_whole_cells_and_no_neighbour() {
        let mut row = json!({"site": "https://a.test:8443", "email": "ana@a.test", "Password": "x", "api_key": null});
        Secrets::default().mask_json(&mut row);
        assert_eq!(
            row,
            json!({"site": "https://a.test:8443", "email": "ana@a.test", "Password": "***", "api_key": null})
        );
    }
}
