//! Which schemas, tables and columns a policy opens.
//!
//! Denials ignore letter case, so that no spelling slips past. An opening matches a name as the engine stores it.

use super::catalogs::{self, COUNT_COLUMNS, COUNTS, CREDENTIALS, POSTGRES_CATALOGS, SAMPLES, STATEMENTS};
use super::pattern_index::PatternIndex;
use crate::{Dialect, Mask, Policy, Rule, TableName, name::folded};

/// Sandal's own tables, which no query may reach.
const LEDGER: &str = "sandal_ledger*";

#[derive(Clone, Debug)]
pub(crate) struct TablePattern {
    pub schema: Option<String>,
    pub name: String,
}

impl TablePattern {
    /// A collection's name can hold dots, and has no schema.
    pub fn new(dialect: Dialect, pattern: &str) -> Self {
        match pattern.split_once('.') {
            Some((schema, name)) if dialect != Dialect::Mongodb => {
                Self { schema: Some(schema.to_owned()), name: name.to_owned() }
            }
            _ => Self { schema: None, name: pattern.to_owned() },
        }
    }

    /// The table and column that a column's pattern names. Both a collection's name and a field's path can hold dots,
    /// so there every split counts.
    pub fn of_column(dialect: Dialect, pattern: &str) -> Vec<(Self, String)> {
        let splits = if dialect == Dialect::Mongodb { usize::MAX } else { 1 };
        let dots = pattern.rmatch_indices('.').take(splits).filter_map(|(at, _)| pattern.split_at_checked(at));
        let columns: Vec<_> =
            dots.map(|(name, column)| (Self::new(dialect, name), column.trim_start_matches('.').to_owned())).collect();
        if columns.is_empty() { vec![(Self::new(dialect, "*"), pattern.to_owned())] } else { columns }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct AccessRules {
    dialect: Dialect,
    default_schema: Option<String>,
    schemas: Option<Vec<String>>,
    tables: Option<Vec<TablePattern>>,
    deny_tables: Vec<TablePattern>,
    deny_columns: Vec<(TablePattern, String)>,
    masks: Vec<(TablePattern, String, Mask)>,
    restricted: bool,
    write_tables: Option<Vec<TablePattern>>,
    /// The names of this dialect's credential catalogs.
    credentials: Vec<&'static str>,
    credential_initials: u32,
    has_tenancy: bool,
    /// The keys of `tenancy.tables`.
    pub tenant_tables: PatternIndex,
    pub shared_tables: PatternIndex,
}

impl AccessRules {
    pub fn new(dialect: Dialect, policy: &Policy, default_schema: Option<&str>) -> Self {
        let access = &policy.access;
        let table = |pattern: &str| TablePattern::new(dialect, pattern);
        let columns = |pattern: &str| TablePattern::of_column(dialect, pattern);
        let mut deny_columns: Vec<_> = access.deny_columns.iter().flat_map(|pattern| columns(pattern)).collect();
        for (applies, catalogs) in [(policy.restricts_data(), STATEMENTS), (policy.tenancy.is_some(), COUNT_COLUMNS)] {
            let is_listed =
                |name: &str| access.tables.iter().flatten().any(|listed| table(listed).name == table(name).name);
            let own = catalogs.iter().filter(|(own, name, _)| applies && *own == dialect && !is_listed(name));
            deny_columns.extend(
                own.flat_map(|(_, name, columns)| columns.iter().map(|column| (table(name), (*column).to_owned()))),
            );
        }
        let masks = access
            .masks
            .iter()
            .flat_map(|(pattern, mask)| columns(pattern).into_iter().map(|(table, column)| (table, column, *mask)));
        let own = CREDENTIALS.iter().filter(|(own, ..)| *own == dialect);
        let credentials: Vec<_> = own.flat_map(|(.., names)| *names).copied().collect();
        let usual_schema = match dialect {
            Dialect::Postgres => Some("public"),
            Dialect::Sqlite => Some("main"),
            Dialect::Mysql | Dialect::Mongodb => None,
        };
        Self {
            dialect,
            default_schema: default_schema.or(usual_schema).map(str::to_owned),
            schemas: access.schemas.clone(),
            tables: access.tables.as_ref().map(|tables| tables.iter().map(|pattern| table(pattern)).collect()),
            deny_tables: access.deny_tables.iter().map(|pattern| table(pattern)).collect(),
            deny_columns,
            masks: masks.collect(),
            restricted: policy.restricts_data(),
            write_tables: access
                .write_tables
                .as_ref()
                .map(|tables| tables.iter().map(|pattern| table(pattern)).collect()),
            credential_initials: credentials.iter().fold(0, |all, name| all | initial(name)),
            credentials,
            has_tenancy: policy.tenancy.is_some(),
            tenant_tables: PatternIndex::new(dialect, policy.tenancy.iter().flat_map(|tenancy| tenancy.tables.keys())),
            shared_tables: PatternIndex::new(dialect, policy.tenancy.iter().flat_map(|tenancy| &tenancy.shared)),
        }
    }

    pub fn default_schema(&self) -> Option<&str> {
        self.default_schema.as_deref()
    }

    /// Whether a rule could apply to a column of this name, in some table.
    pub fn watches(&self, column: &str) -> bool {
        let patterns = self
            .deny_columns
            .iter()
            .map(|(_, pattern)| pattern)
            .chain(self.masks.iter().map(|(_, pattern, _)| pattern));
        patterns.into_iter().any(|pattern| glob(pattern, column, true))
    }

    /// The schema that a table is known to be in. PostgreSQL looks in `pg_catalog` first.
    pub fn schema_of<'a>(&self, schema: Option<&'a str>, name: &str) -> Option<&'a str> {
        let is_catalog =
            || self.dialect == Dialect::Postgres && name.starts_with("pg_") && POSTGRES_CATALOGS.contains(name);
        schema.or_else(|| is_catalog().then_some("pg_catalog"))
    }

    pub fn is_system_table(&self, schema: Option<&str>, name: &str) -> bool {
        let schema = self.schema_of(schema, name).or(self.default_schema.as_deref()).unwrap_or_default();
        match self.dialect {
            Dialect::Postgres => matches!(schema, "pg_catalog" | "information_schema" | "pg_toast"),
            Dialect::Mysql => {
                ["mysql", "sys", "performance_schema", "information_schema"].iter().any(|own| glob(own, schema, true))
            }
            Dialect::Sqlite => glob("sqlite_*", name, true),
            Dialect::Mongodb => name.starts_with("system.") || name == "oplog.rs",
        }
    }

    pub fn opens_schema(&self, schema: &str) -> bool {
        self.schemas.as_ref().is_none_or(|open| open.iter().any(|pattern| self.opens(pattern, schema)))
    }

    /// Whether `name` is that of a credential catalog in some schema.
    #[inline]
    fn may_hold_credentials(&self, name: &str) -> bool {
        self.credential_initials & initial(name) != 0
            && self.credentials.iter().any(|closed| closed.eq_ignore_ascii_case(name))
    }

    /// Why a table is closed, if it is.
    pub fn refusal(&self, schema: Option<&str>, name: &str) -> Option<Rule> {
        if let Some(rule) = self.denial(schema, name) {
            return Some(rule);
        }
        let schema = if self.restricted { self.schema_of(schema, name) } else { return None };
        let is_open_schema = match schema {
            Some(schema) => self.opens_schema(schema),
            None => self.schemas.as_ref().is_none_or(|open| !open.is_empty()),
        };
        if !is_open_schema {
            return Some(if schema.is_some() { Rule::DeniedSchema } else { Rule::DeniedTable });
        }
        let is_listed = |open: &Vec<TablePattern>| open.iter().any(|pattern| self.lists(pattern, schema, name, false));
        (!self.tables.as_ref().is_none_or(is_listed)).then_some(Rule::DeniedTable)
    }

    /// Why a table is closed whatever the lists of open schemas and tables say.
    fn denial(&self, schema: Option<&str>, name: &str) -> Option<Rule> {
        if glob(LEDGER, name, true) {
            return Some(Rule::DeniedTable);
        }
        if !self.restricted && name.is_ascii() && !self.may_hold_credentials(name) {
            return None;
        }
        let schema = self.schema_of(schema, name);
        if self.deny_tables.iter().any(|pattern| self.denies(pattern, schema, name)) {
            return Some(Rule::DeniedTable);
        }
        let is_closed = self.is_among(CREDENTIALS, schema, name)
            || self.restricted && self.is_among(SAMPLES, schema, name)
            || self.has_tenancy && self.is_among(COUNTS, schema, name);
        (is_closed && !self.tables.iter().flatten().any(|pattern| self.lists(pattern, schema, name, true)))
            .then_some(Rule::ClosedCatalog)
    }

    /// Whether a denial closes a table, whatever the lists of open schemas and tables say.
    pub fn denies_table(&self, schema: Option<&str>, name: &str) -> bool {
        self.denial(schema, name).is_some()
    }

    /// Whether a pattern of the policy that opens tables takes in this one.
    pub fn names(&self, pattern: &str, table: &TableName) -> bool {
        self.lists(&TablePattern::new(self.dialect, pattern), table.schema.as_deref(), &table.name, false)
    }

    /// The patterns of an index that take in a table.
    pub fn naming<'i>(&self, index: &'i PatternIndex, table: &TableName) -> impl Iterator<Item = &'i str> {
        index.candidates(&table.name).filter(move |pattern| self.names(pattern, table))
    }

    /// Whether `access.tables` names this one, which is the operator's word that what it shows may be seen.
    pub fn lists_table(&self, table: &TableName) -> bool {
        let mut patterns = self.tables.iter().flatten().filter(|pattern| pattern.name != "*");
        patterns.any(|pattern| self.lists(pattern, table.schema.as_deref(), &table.name, false))
    }

    pub fn lets_write(&self, schema: Option<&str>, name: &str) -> bool {
        self.write_tables
            .as_ref()
            .is_none_or(|open| open.iter().any(|pattern| self.lists(pattern, schema, name, false)))
    }

    /// The patterns of a table's denied columns.
    pub fn denied_columns<'a>(&'a self, schema: Option<&'a str>, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.deny_columns
            .iter()
            .filter(move |(table, _)| self.governs(table, schema, name))
            .map(|(_, column)| column.as_str())
    }

    /// The patterns of a table's masked columns, each with its mask.
    pub fn masked_columns<'a>(
        &'a self,
        schema: Option<&'a str>,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a str, Mask)> {
        self.masks
            .iter()
            .filter(move |(table, ..)| self.governs(table, schema, name))
            .map(|(_, column, mask)| (column.as_str(), *mask))
    }

    /// Whether the pattern of a column takes in this column, or for MongoDB this path.
    pub fn covers(&self, pattern: &str, column: &str) -> bool {
        match self.dialect {
            Dialect::Mongodb => relate(column, pattern) == Overlap::Within,
            _ => glob(pattern, column, true),
        }
    }

    /// Whether a column's rule applies to a table. One for every table is about the user's own, and not the engine's.
    fn governs(&self, pattern: &TablePattern, schema: Option<&str>, name: &str) -> bool {
        let schema = self.schema_of(schema, name);
        let is_for_all = pattern.name == "*" && pattern.schema.is_none();
        let only_describes = || self.dialect != Dialect::Mongodb && self.describes_schema(schema, name);
        self.denies(pattern, schema, name) && !(is_for_all && only_describes())
    }

    fn describes_schema(&self, schema: Option<&str>, name: &str) -> bool {
        match schema {
            _ if self.dialect == Dialect::Sqlite => glob("sqlite_*", name, true),
            Some(schema) => {
                schema.eq_ignore_ascii_case("information_schema")
                    || self.dialect == Dialect::Postgres && schema == "pg_catalog"
            }
            None => false,
        }
    }

    fn is_among(&self, catalogs: catalogs::Tables, schema: Option<&str>, name: &str) -> bool {
        let is_in = |closed: &str| match schema {
            Some(schema) => glob(closed, schema, true),
            None => {
                let searched = self.default_schema.iter().chain(self.schemas.iter().flatten());
                closed == "*" || searched.into_iter().any(|searched| searched.eq_ignore_ascii_case(closed))
            }
        };
        catalogs.iter().any(|(dialect, closed, names)| {
            *dialect == self.dialect && is_in(closed) && names.iter().any(|pattern| glob(pattern, name, true))
        })
    }

    pub fn denies(&self, pattern: &TablePattern, schema: Option<&str>, name: &str) -> bool {
        glob(&pattern.name, name, true) && self.may_be_in(pattern.schema.as_deref(), schema)
    }

    /// An unqualified table may be in any open schema.
    fn may_be_in(&self, pattern: Option<&str>, schema: Option<&str>) -> bool {
        match (pattern, schema) {
            (None, _) => true,
            (Some(pattern), Some(schema)) => glob(pattern, schema, true),
            (Some(pattern), None) => self
                .schemas
                .as_ref()
                .is_none_or(|open| open.iter().any(|open| glob(pattern, open, true) || glob(open, pattern, true))),
        }
    }

    fn lists(&self, pattern: &TablePattern, schema: Option<&str>, name: &str, exactly: bool) -> bool {
        let first = self.schemas.as_ref().and_then(|open| open.first()).or(self.default_schema.as_ref());
        let in_schema = match (&pattern.schema, schema) {
            (Some(listed), Some(schema)) => self.opens(listed, schema),
            (Some(listed), None) => first.is_none_or(|first| self.opens(listed, first)),
            (None, None | Some("pg_catalog")) => true,
            (None, Some(_)) if exactly => false,
            (None, Some(schema)) => self.schemas.is_some() || first.is_some_and(|first| self.opens(first, schema)),
        };
        in_schema && self.opens(&pattern.name, name) && !(exactly && pattern.name.contains('*'))
    }

    fn opens(&self, pattern: &str, name: &str) -> bool {
        // A pattern typed in capitals still opens a name that the engine folded.
        let folds = self.dialect == Dialect::Sqlite
            || self.dialect != Dialect::Mongodb && !name.bytes().any(|byte| byte.is_ascii_uppercase());
        glob(pattern, name, folds)
    }
}

/// One bit for a name's first letter, in either case.
fn initial(name: &str) -> u32 {
    1 << (name.bytes().next().unwrap_or(0) % 32)
}

/// How a MongoDB path stands to a denied one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overlap {
    Apart,
    /// It is the denied field, or inside it.
    Within,
    /// Its value holds the denied field, after this many parts of that path.
    Holds(usize),
}

pub(crate) fn relate(path: &str, denied: &str) -> Overlap {
    // Array positions and positional operators stand between names, and name nothing.
    let is_position = |part: &str| part.starts_with('$') || part.bytes().all(|byte| byte.is_ascii_digit());
    let mut wanted = denied.split('.').peekable();
    let mut matched = 0;
    for part in path.split('.') {
        match wanted.peek() {
            None => return Overlap::Within,
            Some(pattern) if glob(pattern, part, true) => (_, matched) = (wanted.next(), matched + 1),
            Some(_) if matched > 0 && is_position(part) => {}
            Some(_) => return Overlap::Apart,
        }
    }
    if wanted.peek().is_none() { Overlap::Within } else { Overlap::Holds(matched) }
}

/// Matches `text` against a pattern in which `*` stands for any run of characters.
pub(crate) fn glob(pattern: &str, text: &str, any_case: bool) -> bool {
    // Most names differ from the first letter on.
    if let ([wanted @ b'a'..=b'z', ..], [found @ b'a'..=b'z', ..]) = (pattern.as_bytes(), text.as_bytes())
        && wanted != found
    {
        return false;
    }
    if any_case && !(pattern.is_ascii() && text.is_ascii()) {
        return glob(&folded(pattern), &folded(text), false);
    }
    let (mut pattern, mut text) = (pattern.as_bytes(), text.as_bytes());
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        (pattern, text) = match (pattern, text, retry) {
            ([], [], _) => return true,
            ([b'*', rest @ ..], ..) => *retry.insert((rest, text)),
            ([wanted, pattern @ ..], [found, text @ ..], _)
                if wanted == found || any_case && wanted.eq_ignore_ascii_case(found) =>
            {
                (pattern, text)
            }
            (_, _, Some((rest, [_, later @ ..]))) => *retry.insert((rest, later)),
            _ => return false,
        };
    }
}
