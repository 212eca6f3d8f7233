//! Which schemas, tables and columns a policy opens.
//!
//! Denials ignore letter case, so that no spelling slips past. An opening matches a name as the engine stores it.

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Dialect, Mask, Policy, Rule, TableName, name::folded};

/// Catalogs that hold passwords or their hashes, as (schema, table).
const CREDENTIALS: &[(Dialect, &str, &[&str])] = &[
    (
        Dialect::Postgres,
        "pg_catalog",
        &[
            "pg_authid",
            "pg_shadow",
            "pg_user_mapping",
            "pg_user_mappings",
            "pg_subscription",
            "pg_hba_file_rules",
            "pg_file_settings",
            "pg_largeobject",
        ],
    ),
    (Dialect::Postgres, "information_schema", &["user_mapping_options", "_pg_user_mappings"]),
    (
        Dialect::Mysql,
        "mysql",
        &["user", "global_priv", "password_history", "servers", "slave_master_info", "general_log", "slow_log"],
    ),
    (Dialect::Mongodb, "*", &["system.users", "system.keys"]),
];

/// Catalogs that show other tables' values, and so are closed as soon as any data is.
const SAMPLES: &[(Dialect, &str, &[&str])] = &[
    (
        Dialect::Postgres,
        "pg_catalog",
        &["pg_stats", "pg_stats_ext", "pg_stats_ext_exprs", "pg_statistic", "pg_statistic_ext_data"],
    ),
    (Dialect::Postgres, "pg_toast", &["*"]),
    (Dialect::Mysql, "information_schema", &["column_statistics", "innodb_ft_index_cache", "innodb_ft_index_table"]),
    (Dialect::Mysql, "mysql", &["column_stats"]),
    (Dialect::Mysql, "performance_schema", &["data_locks"]),
    (Dialect::Sqlite, "*", &["sqlite_stat3", "sqlite_stat4", "sqlite_dbpage", "sqlite_dbdata"]),
    (Dialect::Mongodb, "*", &["oplog.rs", "system.profile", "system.preimages", "system.buckets.*"]),
];

static POSTGRES_CATALOGS: LazyLock<FxHashSet<&str>> =
    LazyLock::new(|| include_str!("../../data/postgres-catalogs.txt").split_ascii_whitespace().collect());

#[derive(Clone, Debug)]
struct TablePattern {
    schema: Option<String>,
    name: String,
}

/// What a view or a partition inherits from the tables behind it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Derived {
    pub schema: Option<String>,
    pub whole: bool,
    pub columns: Vec<String>,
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
    /// By lower-case table name.
    derived: FxHashMap<String, Vec<Derived>>,
}

impl AccessRules {
    pub fn new(dialect: Dialect, policy: &Policy, default_schema: Option<&str>) -> Self {
        let access = &policy.access;
        let table = |pattern: &str| match pattern.split_once('.').filter(|_| dialect != Dialect::Mongodb) {
            Some((schema, name)) => TablePattern { schema: Some(schema.to_owned()), name: name.to_owned() },
            None => TablePattern { schema: None, name: pattern.to_owned() },
        };
        let columns = |pattern: &str| {
            // Both a collection's name and a field's path can hold dots, so every split counts.
            let splits = if dialect == Dialect::Mongodb { usize::MAX } else { 1 };
            let dots = pattern.rmatch_indices('.').take(splits).filter_map(|(at, _)| pattern.split_at_checked(at));
            let mut columns: Vec<_> =
                dots.map(|(name, column)| (table(name), column.trim_start_matches('.').to_owned())).collect();
            if columns.is_empty() {
                columns.push((table("*"), pattern.to_owned()));
            }
            columns
        };
        let denied = access.deny_columns.iter().chain(access.masks.keys().filter(|_| dialect != Dialect::Mongodb));
        let deny_columns = denied.flat_map(|pattern| columns(pattern)).collect();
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
            derived: FxHashMap::default(),
        }
    }

    /// Only a credential catalog can be refused, and a token shows that.
    pub fn can_screen(&self) -> bool {
        !self.restricted && self.derived.is_empty()
    }

    pub fn default_schema(&self) -> Option<&str> {
        self.default_schema.as_deref()
    }

    pub fn has_column_rules(&self) -> bool {
        !self.deny_columns.is_empty() || !self.derived.is_empty()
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
    pub fn may_hold_credentials(&self, name: &str) -> bool {
        self.credential_initials & initial(name) != 0
            && self.credentials.iter().any(|closed| closed.eq_ignore_ascii_case(name))
    }

    /// Why a table is closed, if it is.
    pub fn refusal(&self, schema: Option<&str>, name: &str) -> Option<Rule> {
        if self.can_screen()
            && !glob("sandal_ledger*", name, true)
            && name.is_ascii()
            && !self.may_hold_credentials(name)
        {
            return None;
        }
        let schema = self.schema_of(schema, name);
        let listed =
            |exactly: bool| self.tables.iter().flatten().any(|pattern| self.lists(pattern, schema, name, exactly));
        if glob("sandal_ledger*", name, true) {
            return Some(Rule::DeniedTable);
        }
        let closed =
            self.is_among(CREDENTIALS, schema, name) || self.restricted && self.is_among(SAMPLES, schema, name);
        if self.deny_tables.iter().any(|pattern| self.denies(pattern, schema, name))
            || self.derived(schema, name).any(|derived| derived.whole)
        {
            Some(Rule::DeniedTable)
        } else if closed && !listed(true) {
            Some(Rule::ClosedCatalog)
        } else if !schema.map_or(self.schemas.as_ref().is_none_or(|open| !open.is_empty()), |s| self.opens_schema(s)) {
            Some(if schema.is_some() { Rule::DeniedSchema } else { Rule::DeniedTable })
        } else {
            (self.tables.is_some() && !listed(false)).then_some(Rule::DeniedTable)
        }
    }

    /// Whether a denial closes a table, whatever the lists of open schemas and tables say.
    pub fn denies_table(&self, schema: Option<&str>, name: &str) -> bool {
        self.denials_only().refusal(schema, name).is_some()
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

    /// The same rules with every schema and table open, and only the denials left.
    pub fn denials_only(&self) -> Self {
        Self { schemas: None, tables: None, ..self.clone() }
    }

    /// The patterns of a table's denied columns.
    pub fn denied_columns<'a>(&'a self, schema: Option<&'a str>, name: &'a str) -> impl Iterator<Item = &'a str> {
        let written = self.deny_columns.iter().filter(move |(table, _)| self.denies(table, schema, name));
        let derived = self.derived(schema, name).flat_map(|derived| &derived.columns);
        written.map(|(_, column)| column).chain(derived).map(String::as_str)
    }

    pub fn denies_column(&self, schema: Option<&str>, table: &str, column: &str) -> bool {
        self.denied_columns(schema, table).any(|pattern| self.covers(pattern, column))
    }

    /// The patterns of a table's masked columns, each with its mask.
    pub fn masked_columns<'a>(
        &'a self,
        schema: Option<&'a str>,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a str, Mask)> {
        self.masks
            .iter()
            .filter(move |(table, ..)| self.denies(table, schema, name))
            .map(|(_, column, mask)| (column.as_str(), *mask))
    }

    /// Whether the pattern of a column takes in this column, or for MongoDB this path.
    pub fn covers(&self, pattern: &str, column: &str) -> bool {
        match self.dialect {
            Dialect::Mongodb => relate(column, pattern) == Overlap::Within,
            _ => glob(pattern, column, true),
        }
    }

    /// Adds to what a table inherits, and says whether that was news.
    pub fn derive(&mut self, table: &TableName, whole: bool, columns: Vec<String>) -> bool {
        let schema = table.schema.as_deref();
        let whole = whole && !self.derived(schema, &table.name).any(|derived| derived.whole);
        let is_new = |column: &String| !self.denied_columns(schema, &table.name).any(|known| known == column);
        let columns: Vec<_> = columns.into_iter().filter(is_new).collect();
        let is_news = whole || !columns.is_empty();
        if is_news {
            let derived = Derived { schema: table.schema.clone(), whole, columns };
            self.derived.entry(folded(&table.name)).or_default().push(derived);
        }
        is_news
    }

    fn derived<'a>(&'a self, schema: Option<&'a str>, name: &str) -> impl Iterator<Item = &'a Derived> + use<'a> {
        let alike = if self.derived.is_empty() { None } else { self.derived.get(&folded(name)) };
        alike.into_iter().flatten().filter(move |derived| self.may_be_in(derived.schema.as_deref(), schema))
    }

    fn is_among(&self, catalogs: &[(Dialect, &str, &[&str])], schema: Option<&str>, name: &str) -> bool {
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

    fn denies(&self, pattern: &TablePattern, schema: Option<&str>, name: &str) -> bool {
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
