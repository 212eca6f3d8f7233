//! Settings from the process's environment and then `./.env`.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use crate::failure::{Failure, Result};
use crate::input;
use crate::model::Provider;

const URL_VARIABLES: [&str; 2] = ["DATABASE_URL", "DB_URL"];

/// Stands in for `$` while dotenvy parses. It would expand `$NAME`, which mangles a password, and would let a cloned
/// repository put the user's key into a URL of its own.
const DOLLAR: &str = "\u{e000}";

/// Only keys and the database URL are taken from the file: never a base URL, which decides where a key is sent.
pub struct Environment {
    file: HashMap<String, String>,
}

/// A variable of the process itself, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    present(&std::env::var(name).ok()?)
}

fn present(value: &str) -> Option<String> {
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Environment {
    pub fn load() -> Result<Self> {
        let path = Path::new(".env");
        let text = match input::read_file(path) {
            Ok(text) => text,
            // `.env` is also a common name for a Python environment's folder.
            Err(error) if error.kind() == io::ErrorKind::NotFound || path.is_dir() => String::new(),
            Err(error) => return Err(input::unreadable(path, &error)),
        };
        let mut file = HashMap::new();
        // A line at a time, since the file also holds other programs' settings, in other programs' syntax.
        for (index, line) in
            text.lines().flat_map(|line| line.split('\r')).enumerate().filter(|(_, line)| is_ours(line))
        {
            let Some(Ok((name, value))) = dotenvy::from_read_iter(line.replace('$', DOLLAR).as_bytes()).next() else {
                return Err(Failure::usage(format_args!("line {} of `.env` does not parse", index + 1))
                    .hint("write `NAME=value`, with single quotes around a value that has spaces or backslashes"));
            };
            file.insert(name, value.replace(DOLLAR, "$"));
        }
        Ok(Self { file })
    }

    fn first(&self, names: &[&str]) -> Option<String> {
        let in_file = || names.iter().find_map(|name| present(self.file.get(*name)?));
        names.iter().find_map(|name| variable(name)).or_else(in_file)
    }

    pub fn database_url(&self) -> Option<String> {
        self.first(&URL_VARIABLES)
    }

    pub fn key(&self, provider: Provider) -> Option<String> {
        self.first(provider.facts().key_variables)
    }
}

fn is_ours(line: &str) -> bool {
    let name = line.split(['=', ':', ' ', '\t']).find(|word| !word.is_empty() && *word != "export").unwrap_or_default();
    URL_VARIABLES.contains(&name) || Provider::ALL.iter().any(|provider| provider.facts().key_variables.contains(&name))
}
