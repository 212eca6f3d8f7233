//! The login's privileges. `SHOW GRANTS` is the one account that every login can get of itself, and it covers the roles
//! that are active. MariaDB's holds a hash, so nothing is kept but the names of privileges, objects and roles.

use sandal_core::TableName;

use crate::engine::{Right, Rights};

#[derive(Default)]
pub(super) struct Grants {
    pub granted: Vec<Grant>,
    /// MySQL's partial revokes, which take a database out of a grant on `*.*`.
    revoked: Vec<Grant>,
    pub roles: Vec<String>,
}

pub(super) struct Grant {
    /// Those on the whole object.
    pub privileges: Vec<String>,
    /// Those on some of its columns.
    pub column_privileges: Vec<String>,
    /// The database and the table, either of which may be `*`. A proxied user has neither.
    pub object: Vec<String>,
}

impl Grants {
    pub fn add(&mut self, line: &str) {
        let (list, rest, end) = match (line.strip_prefix("GRANT "), line.strip_prefix("REVOKE ")) {
            (Some(rest), _) => (&mut self.granted, rest, " TO "),
            (_, Some(rest)) => (&mut self.revoked, rest, " FROM "),
            _ => return,
        };
        let granted = split(rest, end).into_iter().next().unwrap_or(rest);
        let [privileges, object] = split(granted, " ON ")[..] else {
            self.roles.extend(split(granted, ",").into_iter().map(|role| role.trim().replace(['`', '"'], "")));
            return;
        };
        let (partial, whole): (Vec<_>, Vec<_>) = split(privileges, ",").into_iter().partition(|p| p.contains('('));
        let name = |privilege: &str| privilege.split('(').next().unwrap_or(privilege).trim().to_owned();
        list.push(Grant {
            privileges: whole.into_iter().map(name).collect(),
            column_privileges: partial.into_iter().map(name).collect(),
            object: split(object, ".").into_iter().map(unquote).collect(),
        });
    }

    pub fn rights(&self, table: &TableName) -> Rights {
        let is_on_table = |grant: &&Grant| grant.object.iter().eq(table.schema.iter().chain([&table.name]));
        let right = |privilege: &str| {
            let mut on_columns = self.granted.iter().filter(is_on_table).flat_map(|grant| &grant.column_privileges);
            Right::new(on_columns.any(|own| own == privilege), self.has(&[privilege], table))
        };
        Rights { insert: right("INSERT"), update: right("UPDATE"), delete: right("DELETE") }
    }

    /// Whether the login has one of `privileges` on a whole table, or with the name `*` on all of a database.
    pub fn has(&self, privileges: &[&str], table: &TableName) -> bool {
        let database = table.schema.as_deref().unwrap_or("");
        let covers = |grant: &Grant, privilege: &str| {
            let reaches = match grant.object.as_slice() {
                [pattern, every] if every == "*" => pattern == "*" || is_like(pattern, database),
                [schema, name] => schema == database && *name == table.name,
                _ => false,
            };
            reaches && grant.privileges.iter().any(|own| own == privilege || own == "ALL PRIVILEGES")
        };
        privileges.iter().any(|privilege| {
            let is_revoked = self.revoked.iter().any(|revoke| covers(revoke, privilege));
            let counts = |grant: &&Grant| !is_revoked || grant.object.first().is_some_and(|schema| schema != "*");
            self.granted.iter().filter(counts).any(|grant| covers(grant, privilege))
        })
    }
}

/// Splits at each `separator` that is outside quotes and parentheses.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut quote, mut in_list) = (Vec::new(), 0, None, false);
    for (at, c) in text.char_indices() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some(_), _) => {}
            (None, '`' | '"' | '\'') => quote = Some(c),
            (None, '(' | ')') => in_list = c == '(',
            (None, _) if !in_list && at >= start && text.split_at(at).1.starts_with(separator) => {
                parts.extend(text.get(start..at));
                start = at + separator.len();
            }
            (None, _) => {}
        }
    }
    parts.extend(text.get(start..));
    parts
}

fn unquote(name: &str) -> String {
    let inner = |quote: &str| Some(name.strip_prefix(quote)?.strip_suffix(quote)?.replace(&quote.repeat(2), quote));
    inner("`").or_else(|| inner("\"")).unwrap_or_else(|| name.to_owned())
}

/// In a grant on a whole database, `_` and `%` are wildcards: `shop\_%`.
fn is_like(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name) = (pattern.chars(), name.chars());
    loop {
        let fits = match pattern.next() {
            None => return name.as_str().is_empty(),
            Some('%') => {
                let (pattern, name) = (pattern.as_str(), name.as_str());
                return (0..=name.len()).filter_map(|at| name.get(at..)).any(|rest| is_like(pattern, rest));
            }
            Some('_') => name.next().is_some(),
            Some('\\') => name.next() == pattern.next(),
            literal => name.next() == literal,
        };
        if !fits {
            return false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_privilege_reaches_the_tables_that_its_grant_names() {
        let mut grants = Grants::default();
        for line in [
            "GRANT SELECT ON *.* TO `a`@`%`",
            "REVOKE SELECT ON `vault`.* FROM `a`@`%`",
            r"GRANT INSERT, TRIGGER ON `shop\_%`.* TO `a`@`%`",
            "GRANT UPDATE (`a`, `b ON c`), DELETE ON \"x.y\".\"t TO u\" TO `a`@`%` IDENTIFIED BY PASSWORD '*AB'",
            "GRANT `reader`@`%`,`writer`@`%` TO `a`@`%`",
        ] {
            grants.add(line);
        }
        let has = |privilege, schema, name| grants.has(&[privilege], &TableName::new(Some(schema), name));
        assert!(has("SELECT", "any", "t") && !has("SELECT", "vault", "t"));
        assert!(has("TRIGGER", "shop_eu", "t") && !has("TRIGGER", "shopxeu", "t"));
        assert!(has("DELETE", "x.y", "t TO u") && !has("UPDATE", "x.y", "t TO u") && !has("DELETE", "x.y", "*"));
        assert_eq!(grants.roles, ["reader@%", "writer@%"]);
    }
}
