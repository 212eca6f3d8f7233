//! Keeps passwords and keys out of chats, line history, prompts and messages.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde_json::Value;

const MASK: &str = "***";

/// A shorter secret is too likely to be an ordinary word too. It is still masked wherever a pattern finds it.
const SHORTEST_KNOWN: usize = 6;

/// The first group of each is a secret.
const PATTERNS: [&str; 5] = [
    r"://[^\s:/@]*:(\S+)@",
    r"(?:^|[\s?&;])(?:ssl)?(?:password|pwd)=([^\s&;]+)",
    r#"(?:password|identified (?:with \w+ )?(?:by|as)|set password (?:for \S+ )?=)[\s(]*e?('(?:[^']|'')*'?|"[^"]*"?|\$\w*\$.*\$)"#,
    r#"\bpwd["']?\s*:\s*('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"#,
    r"\b(sk-[\w-]{20,}|AIza[\w-]{20,})",
];

static FINDER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let syntax = syntax::Config::new().case_insensitive(true).unicode(false).utf8(false);
    Regex::builder().syntax(syntax).build_many(&PATTERNS).ok()
});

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
        let public = sandal_adapters::mask_url(url);
        let passwords = spans(url).filter_map(|span| url.get(span));
        passwords.filter(|password| !public.contains(password)).for_each(|password| self.learn(password));
    }

    /// The text with every known secret, and whatever is written as one, masked.
    pub fn mask(&self, text: &str) -> String {
        let mut masked = text.to_owned();
        for span in spans(text).collect::<Vec<_>>().into_iter().rev() {
            masked.replace_range(text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end), MASK);
        }
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.iter().fold(masked, |text, secret| text.replace(secret, MASK))
    }

    /// Masks every string within a value.
    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_json(field)),
            _ => {}
        }
    }
}

fn spans(text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    let found = FINDER.iter().flat_map(move |finder| finder.captures_iter(text));
    found.filter_map(|groups| groups.get_group(1)).map(|span| span.range())
}

/// Enough of a key to tell it from another.
pub fn key_tail(key: &str) -> String {
    let tail = key.len().checked_sub(4).filter(|start| *start >= 12).and_then(|start| key.get(start..));
    format!("{MASK}{}", tail.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::Secrets;

    #[test]
    fn masks_whatever_is_written_as_a_secret() {
        for text in [
            ".connect postgres://ana:hunter2@db/shop",
            "mysql://ana:a@hunter2é@db/shop",
            "postgres://db/shop?sslmode=require&password=hunter2",
            "host=db password=hunter2",
            "ALTER ROLE ana PASSWORD 'it''s hunter2'",
            "alter role ana password $x$hunter2$x$",
            "CREATE USER ana IDENTIFIED WITH caching_sha2_password BY 'hunter2'",
            "SET PASSWORD FOR ana = 'hunter2'",
            r#"db.createUser({user: "ana", pwd: "hunter2"})"#,
            "my key is sk-proj-hunter2hunter2hunter2",
        ] {
            assert!(!Secrets::default().mask(text).contains("hunter2"), "{text}");
        }
    }

    #[test]
    fn masks_a_known_password_anywhere_and_leaves_other_text() {
        let secrets = Secrets::default();
        secrets.learn_from("postgres://ana:hunter2@db/shop");
        assert_eq!(secrets.mask("is hunter2 right?"), "is *** right?");
        let ordinary = "who reset their password at http://example.com:8080/a or wrote to ana@example.com?";
        assert_eq!(secrets.mask(ordinary), ordinary);
    }
}
