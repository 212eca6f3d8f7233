//! A first policy for a database, guessed from its names, types and keys.

mod columns;
mod tenancy;

use sandal_core::catalog::{Table, TableKind};
use sandal_core::{Catalog, Dialect, TableName};

use self::columns::Treatment;
use crate::audit::Entry;
use crate::database::Database;
use crate::engine::Wanted;
use crate::error::Result;

const HEADING: &str = "\
# A first policy, written by `sandal-db init` from the names, types and keys in the database.
# It is a guess, and a person must check it: a column with a plain name can hold a secret too.
# Then run `sandal-db doctor` with it, and create the login that `sandal-db role` prints.

# With \"read-write\", an agent can propose writes for a person to approve.
mode = \"read-only\"
";

impl Database {
    /// The text of a commented first policy: likely secrets are denied, personal data is masked, and tables get their
    /// tenant rules. It judges no values, so a person must check it. MongoDB's field names come from a sample.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn starter_policy(&self) -> Result<String> {
        let catalog = async {
            let outline = self.engine().outline(&self.context).await?;
            Ok(Catalog { tables: self.engine().tables(Wanted::Names, &self.context).await?, ..outline })
        };
        Entry::new(self, "schema", None).finish(catalog.await).map(|catalog| write(&catalog))
    }
}

fn write(catalog: &Catalog) -> String {
    // A rule on a table also holds for its views, partitions and full-text indexes.
    let holds_own_data = |table: &&Table| {
        let is_derived = table.is_view() || table.is_partition || table.shows.is_some();
        !is_derived && table.kind != TableKind::Sequence && !table.name.name.starts_with("sandal_")
    };
    let mut tables: Vec<_> = catalog.tables.iter().filter(holds_own_data).collect();
    tables.sort_by_key(|table| &table.name);
    let (closed, open): (Vec<&Table>, Vec<&Table>) =
        tables.into_iter().partition(|table| columns::holds_secrets(table));
    let (mut denied, mut masks) = (Vec::new(), String::new());
    for table in &open {
        for column in &table.columns {
            let name = if catalog.dialect == Dialect::Mongodb { column.name.clone() } else { part(&column.name) };
            let rule = format!("{}.{name}", pattern(catalog, &table.name));
            match columns::treatment(table, column) {
                Some(Treatment::Deny) => denied.push(rule),
                Some(Treatment::Mask(mask)) => masks += &format!("{} = {mask}\n", quoted(&rule)),
                None => {}
            }
        }
    }
    let tenancy = tenancy::write(catalog, &open, &closed);
    let closed: Vec<_> = closed.iter().map(|table| pattern(catalog, &table.name)).collect();
    format!(
        "{HEADING}
[access]
# These seem to hold nothing but credentials. An agent cannot name them.
deny_tables = {}
# These seem to hold passwords, keys or tokens. An agent can neither read nor filter by them.
deny_columns = {}

# These seem to hold personal data. An agent can count, group and join by them, and sees only masks.
# With `lookup`, it can also find the row of a value that it was told.
[access.masks]
{masks}
{tenancy}",
        list(&closed),
        list(&denied),
    )
}

/// How a rule names a table.
fn pattern(catalog: &Catalog, table: &TableName) -> String {
    let is_default = table.schema.is_none() || table.schema.as_ref() == catalog.search_path.first();
    match &table.schema {
        _ if catalog.dialect == Dialect::Mongodb => table.name.clone(),
        Some(schema) if !is_default => format!("{}.{}", part(schema), part(&table.name)),
        _ => part(&table.name),
    }
}

/// A dot would part a pattern.
fn part(name: &str) -> String {
    name.replace('.', "*")
}

/// A TOML string on one line, whatever the name holds.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

fn list(items: &[String]) -> String {
    let lines: String = items.iter().map(|item| format!("  {},\n", quoted(item))).collect();
    if lines.is_empty() { "[]".to_owned() } else { format!("[\n{lines}]") }
}

/// The words of `passwordHash`, `password_hash` or `APIKey`, in lower case and joined by `_`.
fn snake_case(name: &str) -> String {
    let (letters, mut words): (Vec<_>, String) = (name.chars().collect(), String::new());
    for (at, letter) in letters.iter().enumerate() {
        let before = at.checked_sub(1).and_then(|before| letters.get(before)).filter(|before| before.is_alphanumeric());
        let is_before_lower = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        let starts_word = before.is_some_and(|before| {
            (letter.is_uppercase() && (!before.is_uppercase() || is_before_lower))
                || (letter.is_numeric() && !before.is_numeric())
        });
        if starts_word || !letter.is_alphanumeric() {
            words.push('_');
        }
        words.extend(letter.to_lowercase().filter(|letter| letter.is_alphanumeric()));
    }
    words
}
