//! The function allow-list.

use rustc_hash::FxHashMap;

use super::{
    access::glob,
    catalogs::{COUNT_FUNCTIONS, STATEMENT_FUNCTIONS},
};
use crate::{
    Catalog, Dialect, Policy, Rule,
    builtins::{Builtin, builtin, fold},
    catalog::{Function, Operator},
};

/// A call, as written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call<'a> {
    pub schema: Option<&'a str>,
    pub name: &'a str,
    /// How many arguments it has, if that is known.
    pub arity: Option<usize>,
}

impl<'a> Call<'a> {
    pub fn bare(name: &'a str) -> Self {
        Self { schema: None, name, arity: None }
    }

    /// The call that an operator makes.
    pub fn behind(operator: &'a Operator) -> Self {
        Self { schema: Some(&operator.function_schema), ..Self::bare(&operator.function) }
    }
}

#[derive(Debug)]
pub(crate) struct Functions {
    dialect: Dialect,
    /// The policy's patterns, as (schema, name).
    allowed: Vec<(Option<String>, String)>,
    installed: FxHashMap<String, Vec<Function>>,
    /// The schemas that an unqualified call can reach.
    searched: Vec<String>,
    /// The built-ins that would give away what the policy closes.
    closed: Vec<&'static str>,
    /// The operators whose functions are not known to be harmless.
    doubtful_operators: Vec<Operator>,
}

impl Functions {
    pub fn new(dialect: Dialect, policy: &Policy, catalog: &Catalog) -> Self {
        let split = |pattern: &String| match pattern.split_once('.') {
            Some((schema, name)) => (Some(schema.to_owned()), name.to_owned()),
            None => (None, pattern.clone()),
        };
        let mut installed = FxHashMap::<_, Vec<_>>::default();
        for function in &catalog.functions {
            installed.entry(fold(dialect, &function.name).into_owned()).or_default().push(function.clone());
        }
        let closed = [(policy.restricts_data(), STATEMENT_FUNCTIONS), (policy.tenancy.is_some(), COUNT_FUNCTIONS)];
        let mut functions = Self {
            dialect,
            allowed: policy.access.functions.iter().map(split).collect(),
            installed,
            searched: catalog.search_path.iter().cloned().chain(["pg_catalog".to_owned()]).collect(),
            closed: closed.into_iter().filter(|(applies, _)| *applies).flat_map(|(_, names)| names).copied().collect(),
            doubtful_operators: Vec::new(),
        };
        let is_doubtful = |operator: &&Operator| functions.judge(Call::behind(operator)).is_some();
        functions.doubtful_operators = catalog.operators.iter().filter(is_doubtful).cloned().collect();
        functions
    }

    /// What the engine's list says about a name.
    pub fn known(&self, name: &str) -> Option<Builtin> {
        builtin(self.dialect, name)
    }

    pub fn doubtful_operators(&self) -> &[Operator] {
        &self.doubtful_operators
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
            Some(None)
                if call.name.starts_with("pg_") && self.closed.iter().any(|name| glob(name, call.name, false)) =>
            {
                return Some(Rule::ClosedCatalog);
            }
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
            "rollup" if self.dialect == Dialect::Mysql => ["GROUP BY … WITH ROLLUP"; 3],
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

    /// The functions of the catalog that a call could reach.
    pub fn overloads<'s>(&'s self, call: Call<'_>) -> impl Iterator<Item = &'s Function> {
        let named = if self.installed.is_empty() { None } else { self.installed.get(&*fold(self.dialect, call.name)) };
        let takes = move |function: &Function| {
            let (most, is_postgres) = (function.arguments.len(), self.dialect == Dialect::Postgres);
            call.arity.is_none_or(|arity| {
                !is_postgres || arity + function.defaults >= most && (arity <= most || function.is_variadic)
            })
        };
        named.into_iter().flatten().filter(move |function| {
            takes(function)
                && match call.schema {
                    Some(schema) => schema == function.schema,
                    None => !function.is_shadowed && self.searched.contains(&function.schema),
                }
        })
    }

    /// Whether a function of the catalog is harmless, without a look at its body.
    pub fn admits(&self, function: &Function) -> bool {
        let is_reviewed = || self.known(&function.name).is_some_and(|known| known.rule.is_none());
        function.from_extension && !function.security_definer && (!function.volatile || is_reviewed())
            || self.policy_allows(Call { schema: Some(&function.schema), ..Call::bare(&function.name) })
    }

    fn policy_allows(&self, call: Call<'_>) -> bool {
        self.allowed.iter().any(|(schema, name)| {
            glob(name, call.name, true)
                && schema.as_ref().is_none_or(|schema| call.schema.is_some_and(|written| glob(schema, written, true)))
        })
    }
}
