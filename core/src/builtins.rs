//! What is known of each engine's own functions.

use std::{borrow::Cow, sync::LazyLock};

use rustc_hash::FxHashMap;

use crate::{Dialect, Rule};

/// What the lists in `data/` say about a function.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Builtin {
    /// Unset if it is harmless.
    pub rule: Option<Rule>,
    pub volatile: bool,
    pub takes_row: bool,
    pub aggregate: bool,
}

type List = FxHashMap<&'static str, Builtin>;

static POSTGRES: LazyLock<List> = LazyLock::new(|| load(include_str!("../data/postgres-functions.txt")));
static MYSQL: LazyLock<List> = LazyLock::new(|| load(include_str!("../data/mysql-functions.txt")));
static SQLITE: LazyLock<List> = LazyLock::new(|| load(include_str!("../data/sqlite-functions.txt")));
static MONGODB: LazyLock<List> = LazyLock::new(|| load(include_str!("../data/mongodb-operators.txt")));

/// Reads sections such as `[harmless volatile]` or `[sleeps]`, each followed by its names.
fn load(text: &'static str) -> List {
    let mut list = List::with_capacity_and_hasher(text.len() / 12, rustc_hash::FxBuildHasher);
    let mut known = Builtin { rule: Some(Rule::InternalFunction), ..Builtin::default() };
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let Some(heading) = line.strip_prefix('[') else {
            list.extend(line.split_ascii_whitespace().map(|name| (name, known)));
            continue;
        };
        let has = |wanted: &str| heading.trim_end_matches(']').split(' ').any(|word| word == wanted);
        let rule = Rule::ALL.iter().copied().find(|rule| has(rule.id())).unwrap_or(Rule::InternalFunction);
        let rule = (!has("harmless")).then_some(rule);
        known = Builtin { rule, volatile: has("volatile"), takes_row: has("row"), aggregate: has("aggregate") };
    }
    list
}

/// What an engine's list says about a name.
pub(crate) fn builtin(dialect: Dialect, name: &str) -> Option<Builtin> {
    let list: &List = match dialect {
        Dialect::Postgres => &POSTGRES,
        Dialect::Mysql => &MYSQL,
        Dialect::Sqlite => &SQLITE,
        Dialect::Mongodb => &MONGODB,
    };
    list.get(&*fold(dialect, name)).copied()
}

/// A function's name as the engine compares it.
pub(crate) fn fold(dialect: Dialect, name: &str) -> Cow<'_, str> {
    let folds = matches!(dialect, Dialect::Mysql | Dialect::Sqlite);
    if folds && name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}
