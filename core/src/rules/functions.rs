//! The function allow-list.

use std::{borrow::Cow, sync::LazyLock};

use rustc_hash::FxHashMap;

use super::access::glob;
use crate::{Catalog, Dialect, Rule, catalog::Function};

/// A call, as written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call<'a> {
    pub schema: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Call<'a> {
    pub fn bare(name: &'a str) -> Self {
        Self { schema: None, name }
    }
}

/// What the lists in `data/` say about a function.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Known {
    /// Unset if it is harmless.
    pub rule: Option<Rule>,
    pub volatile: bool,
    pub takes_row: bool,
    pub aggregate: bool,
}

type List = FxHashMap<&'static str, Known>;

static POSTGRES: LazyLock<List> = LazyLock::new(|| load(include_str!("../../data/postgres-functions.txt")));
static MYSQL: LazyLock<List> = LazyLock::new(|| load(include_str!("../../data/mysql-functions.txt")));
static SQLITE: LazyLock<List> = LazyLock::new(|| load(include_str!("../../data/sqlite-functions.txt")));
static MONGODB: LazyLock<List> = LazyLock::new(|| load(include_str!("../../data/mongodb-operators.txt")));

/// Reads sections such as `[harmless volatile]` or `[sleeps]`, each followed by its names.
fn load(text: &'static str) -> List {
    let mut list = List::with_capacity_and_hasher(text.len() / 12, rustc_hash::FxBuildHasher);
    let mut known = Known { rule: Some(Rule::InternalFunction), ..Known::default() };
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let Some(heading) = line.strip_prefix('[') else {
            list.extend(line.split_ascii_whitespace().map(|name| (name, known)));
            continue;
        };
        let has = |wanted: &str| heading.trim_end_matches(']').split(' ').any(|word| word == wanted);
        let rule = Rule::ALL.iter().copied().find(|rule| has(rule.id())).unwrap_or(Rule::InternalFunction);
        let rule = (!has("harmless")).then_some(rule);
        known = Known { rule, volatile: has("volatile"), takes_row: has("row"), aggregate: has("aggregate") };
    }
    list
}

#[derive(Debug)]
pub(crate) struct Functions {
    dialect: Dialect,
    /// The policy's patterns, as (schema, name).
    allowed: Vec<(Option<String>, String)>,
    installed: FxHashMap<String, Vec<Function>>,
    /// The only schema that an unqualified call can reach, if there is just one.
    searched: Vec<String>,
}

impl Functions {
    pub fn new(dialect: Dialect, allowed: &[String], catalog: &Catalog) -> Self {
        let split = |pattern: &String| match pattern.split_once('.') {
            Some((schema, name)) => (Some(schema.to_owned()), name.to_owned()),
            None => (None, pattern.clone()),
        };
        let searched = catalog.search_path.iter().cloned().chain(["pg_catalog".to_owned()]).collect();
        let mut functions =
            Self { dialect, allowed: allowed.iter().map(split).collect(), installed: FxHashMap::default(), searched };
        for function in &catalog.functions {
            let name = functions.fold(&function.name).into_owned();
            functions.installed.entry(name).or_default().push(function.clone());
        }
        functions
    }

    /// What the engine's list says about a name.
    pub fn known(&self, name: &str) -> Option<Known> {
        let list: &List = match self.dialect {
            Dialect::Postgres => &POSTGRES,
            Dialect::Mysql => &MYSQL,
            Dialect::Sqlite => &SQLITE,
            Dialect::Mongodb => &MONGODB,
        };
        list.get(&*self.fold(name)).copied()
    }

    /// The rule that a call falls under, unless it is harmless.
    pub fn judge(&self, call: Call<'_>) -> Option<Rule> {
        let known = self.known(call.name);
        let is_system = matches!(
            (self.dialect, call.schema),
            (Dialect::Postgres, Some("pg_catalog" | "information_schema")) | (Dialect::Mysql, Some("sys"))
        );
        match known.map(|known| known.rule) {
            // A sleep only waits, and the timeout ends it. The other named dangers no policy can wave through.
            Some(Some(Rule::Sleeps)) if self.allowed.iter().any(|(_, name)| *name == call.name) => return None,
            Some(Some(rule)) => return Some(rule),
            Some(None) if is_system => return None,
            _ => {}
        }
        let is_builtin = known.is_some() && call.schema.is_none();
        // A user's function can take a built-in's name.
        let mut overloads = self.overloads(call).peekable();
        let exists = is_builtin || overloads.peek().is_some();
        let is_harmless = exists && overloads.all(|function| self.admits(function));
        (!is_harmless && !self.policy_allows(call)).then_some(Rule::UnknownFunction)
    }

    /// Whether `value.name` could run something that is not harmless. A table's row fits fewer functions than a scalar.
    pub fn hides_behind_dot(&self, name: &str, on_row: bool) -> bool {
        let call = Call::bare(name);
        let is_danger = self.known(name).is_some_and(|known| known.rule.is_some() && (known.takes_row || !on_row));
        let fits = |function: &Function| (function.takes_row || !on_row) && !self.admits(function);
        (is_danger || self.overloads(call).any(fits)) && self.judge(call).is_some()
    }

    /// Whether `alias.name` could hand a whole row to a function.
    pub fn takes_row(&self, name: &str) -> bool {
        self.known(name).is_some_and(|known| known.takes_row)
            || self.overloads(Call::bare(name)).any(|function| function.takes_row)
    }

    /// Whether any list has the name, for better or worse.
    pub fn is_listed(&self, name: &str) -> bool {
        self.known(name).is_some() || self.installed.contains_key(name)
    }

    /// What this engine has in place of another engine's function.
    pub fn advice(&self, name: &str) -> Option<String> {
        let [postgres, mysql, sqlite] = match name.to_ascii_lowercase().as_str() {
            "ifnull" | "isnull" | "nvl" => ["coalesce(a, b)"; 3],
            "now" | "getdate" | "sysdate" => ["now()", "now()", "datetime('now')"],
            "curdate" | "today" => ["current_date"; 3],
            "len" => ["length(text)", "char_length(text)", "length(text)"],
            "if" | "iif" => ["CASE WHEN … THEN … ELSE … END"; 3],
            "group_concat" | "string_agg" | "listagg" | "array_agg" => {
                ["string_agg(text, ',')", "group_concat(text SEPARATOR ',')", "group_concat(text, ',')"]
            }
            "year" | "month" | "day" | "date_part" | "datepart" => {
                ["extract(year FROM time)", "extract(year FROM time)", "strftime('%Y', time)"]
            }
            "date_format" | "strftime" | "to_char" | "date_trunc" => {
                ["to_char(time, 'YYYY-MM')", "date_format(time, '%Y-%m')", "strftime('%Y-%m', time)"]
            }
            "datediff" | "timestampdiff" | "julianday" | "age" => {
                ["a - b", "datediff(a, b)", "julianday(a) - julianday(b)"]
            }
            "dateadd" | "date_sub" => ["time + interval '1 day'", "time + INTERVAL 1 DAY", "date(time, '+1 day')"],
            "rand" | "random" => ["random()", "rand()", "random()"],
            _ => return None,
        };
        let instead = match self.dialect {
            Dialect::Postgres => postgres,
            Dialect::Mysql => mysql,
            Dialect::Sqlite => sqlite,
            Dialect::Mongodb => return None,
        };
        Some(format!("that belongs to another dialect: in {}, write `{instead}`", self.dialect))
    }

    fn overloads<'a>(&'a self, call: Call<'a>) -> impl Iterator<Item = &'a Function> {
        let named = if self.installed.is_empty() { None } else { self.installed.get(&*self.fold(call.name)) };
        named.into_iter().flatten().filter(move |function| match call.schema {
            Some(schema) => schema == function.schema,
            None => !function.is_shadowed && (self.searched.contains(&function.schema)),
        })
    }

    fn admits(&self, function: &Function) -> bool {
        let is_reviewed = || self.known(&function.name).is_some_and(|known| known.rule.is_none());
        function.from_extension && !function.security_definer && (!function.volatile || is_reviewed())
            || self.policy_allows(Call { schema: Some(&function.schema), name: &function.name })
    }

    fn policy_allows(&self, call: Call<'_>) -> bool {
        self.allowed.iter().any(|(schema, name)| {
            glob(name, call.name, true)
                && schema.as_ref().is_none_or(|schema| call.schema.is_some_and(|written| glob(schema, written, true)))
        })
    }

    fn fold<'a>(&self, name: &'a str) -> Cow<'a, str> {
        let folds = matches!(self.dialect, Dialect::Mysql | Dialect::Sqlite);
        if folds && name.bytes().any(|byte| byte.is_ascii_uppercase()) {
            name.to_ascii_lowercase().into()
        } else {
            name.into()
        }
    }
}
