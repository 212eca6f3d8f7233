//! Proves from PostgreSQL's tokens alone that a statement is a plain read, so that the common case needs no tree.
//!
//! It answers only "plain read" or "ask the tree", and the grammar still checks the text.

use std::borrow::Cow;

use super::{
    Stored,
    calls::{gives_last_id, place_of},
    consult_behind,
};
use crate::{
    Dialect,
    rules::{Report, Rules, functions::Call},
    text::{Kind, Run, Tokens},
};

/// PostgreSQL cuts longer names short.
const LONGEST_NAME: usize = 63;

/// Says whether the statement is a plain read. If it is, the report has its tables.
pub(crate) fn is_plain_read(tokens: &Tokens<'_>, stored: &dyn Stored, report: &mut Report<'_>) -> bool {
    let (rules, statement) = (report.rules, tokens.statement());
    let needs_names = rules.checks_names || rules.policy.tenancy.is_some();
    let starts_query = tokens.is_any(statement.start, &["select", "with", "values", "table"])
        || tokens.kind(statement.start) == Kind::Open;
    if rules.dialect != Dialect::Postgres || needs_names || !starts_query {
        return false;
    }
    if !statement.clone().filter(|at| tokens.is_name(*at)).all(|at| is_harmless(tokens, at, rules))
        || rules.functions.doubtful_operators().iter().any(|operator| place_of(operator, tokens).is_some())
    {
        return false;
    }
    let Some(tables) = tables(tokens) else { return false };
    let mut protections = Vec::new();
    let mut is_governed = false;
    for run in &tables {
        let (schema, name) = table_name(tokens, run);
        let protection = stored.protection(schema.as_deref(), &name);
        // What a view or a generated column closes goes by no name in the policy.
        let is_named = || {
            rules.table(schema.as_deref(), &name).is_some_and(|table| {
                table
                    .columns
                    .iter()
                    .zip(&protection.columns)
                    .all(|(column, label)| label.is_open() || rules.access.watches(&column.name))
            })
        };
        if protection.refusal.is_some()
            || protection.danger.is_some()
            || protection.follows_mask
            || !protection.columns.is_empty() && !is_named()
        {
            return false;
        }
        is_governed |= !protection.is_plain();
        protections.extend((!protection.behind.is_empty() || !protection.key_parents.is_empty()).then_some(protection));
    }
    let holds_mask = || {
        statement.clone().any(|at| {
            tokens.kind(at) == Kind::Text && (tokens.word(at).contains("***") || tokens.word(at).contains("tok_"))
        })
    };
    if is_governed && may_reach_closed_column(tokens, &tables, rules)
        || !rules.policy.access.masks.is_empty() && holds_mask()
        || !rules.known.tables().is_empty() && may_mislead(tokens, tables.len())
    {
        return false;
    }
    for run in &tables {
        let (schema, name) = table_name(tokens, run);
        report.names_table(schema.as_deref(), &name);
    }
    protections.iter().for_each(|protection| consult_behind(protection, stored, report));
    true
}

fn is_harmless(tokens: &Tokens<'_>, at: usize, rules: &Rules) -> bool {
    let kind = tokens.kind(at);
    let is_keyword = matches!(kind, Kind::Word | Kind::Reserved);
    if is_keyword && (tokens.is_any(at, &["into", "insert", "update", "delete", "merge"]) || tokens.starts_lock(at)) {
        return false;
    }
    let (after_dot, before_bracket) =
        (tokens.kind(at.wrapping_sub(1)) == Kind::Dot, tokens.kind(at + 1) == Kind::Open && tokens.word(at + 1) == "(");
    if is_keyword && !before_bracket {
        return true;
    }
    let written = tokens.word(at);
    // Such a name has Unicode escapes or doubled quotes.
    let is_escaped =
        || written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).is_none_or(|name| name.contains('"'));
    if written.len() > LONGEST_NAME || kind == Kind::Quoted && is_escaped() {
        return false;
    }
    if !after_dot && !before_bracket {
        return true;
    }
    let (name, functions) = (&*name_at(tokens, at), &rules.functions);
    let is_builtin =
        |call: Call<'_>| functions.known(name).is_some() && functions.judge(call).is_none() && !gives_last_id(name);
    match (after_dot, before_bracket) {
        (true, true) => {
            tokens.word(at.wrapping_sub(2)).eq_ignore_ascii_case("pg_catalog")
                && is_builtin(Call { schema: Some("pg_catalog"), ..Call::bare(name) })
        }
        (true, false) => tokens.is_name(at.wrapping_sub(2)) && !functions.hides_behind_dot(name, false),
        (false, _) if kind == Kind::Reserved && !functions.is_listed(name) => true,
        (false, _) => is_builtin(Call::bare(name)) || cannot_be_call(tokens, at),
    }
}

/// The name that a token stands for.
fn name_at<'t>(tokens: &Tokens<'t>, at: usize) -> Cow<'t, str> {
    let word = tokens.word(at);
    match tokens.kind(at) {
        Kind::Quoted => word.trim_matches('"').into(),
        _ if word.bytes().any(|byte| byte.is_ascii_uppercase()) => word.to_ascii_lowercase().into(),
        _ => word.into(),
    }
}

fn table_name<'t>(tokens: &Tokens<'t>, run: &Run) -> (Option<Cow<'t, str>>, Cow<'t, str>) {
    ((run.len() > 1).then(|| name_at(tokens, run.end - 3)), name_at(tokens, run.end - 1))
}

/// No expression starts right after another, after AS, or in the middle of `ORDER BY` and `LEFT JOIN`.
fn cannot_be_call(tokens: &Tokens<'_>, at: usize) -> bool {
    let before = tokens.get(at.wrapping_sub(1));
    match before.kind {
        Kind::Name | Kind::Quoted | Kind::Text | Kind::Number | Kind::Param => true,
        Kind::Close => !tokens.follows(before.link as usize, &["on", "operator"]),
        _ if tokens.is(at, "by") => tokens.follows(at, &["order", "group"]),
        _ if tokens.is(at, "join") => tokens.follows(at, &["inner", "left", "right", "full", "outer", "cross"]),
        _ => tokens.follows(at, &["as"]) || at == 1 && tokens.is(0, "with"),
    }
}

/// Where a level of brackets stands in its query.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// In no query of its own, as in a call's arguments.
    Outside,
    /// In a query, but not in its FROM.
    InQuery,
    BeforeTable,
    InFrom,
}

/// The name of each table that the query reads, unless that takes a tree to tell.
fn tables(tokens: &Tokens<'_>) -> Option<Vec<Run>> {
    let statement = tokens.statement();
    let ctes = ctes(tokens)?;
    let (mut tables, mut place, mut around) = (Vec::new(), Place::Outside, Vec::new());
    for at in statement.clone() {
        let starts_query = || tokens.is_any(at, &["select", "values", "with", "table"]);
        place = match (tokens.kind(at), place) {
            (Kind::Open, Place::BeforeTable) => {
                around.push(Place::InFrom);
                Place::BeforeTable
            }
            (Kind::Open, _) => {
                around.push(place);
                Place::Outside
            }
            (Kind::Close, _) => around.pop()?,
            (Kind::Comma, Place::InFrom) => Place::BeforeTable,
            (Kind::Reserved, Place::BeforeTable) if tokens.is_any(at, &["lateral", "only"]) => place,
            (Kind::Reserved, _)
                if tokens.is(at, "with") && at > statement.start && tokens.kind(at - 1) == Kind::Open =>
            {
                return None;
            }
            (Kind::Reserved, _) if tokens.is(at, "table") => {
                let is_query = at == statement.start
                    || tokens.kind(at - 1) == Kind::Open
                    || tokens.follows(at, &["union", "intersect", "except"]);
                if is_query { Place::BeforeTable } else { return None }
            }
            (Kind::Reserved, Place::BeforeTable) if !starts_query() => return None,
            (Kind::Reserved, _) if tokens.is(at, "select") || place == Place::BeforeTable => Place::InQuery,
            (Kind::Name | Kind::Quoted | Kind::Word, Place::BeforeTable) => {
                let name = tokens.dotted(at);
                let is_cte = |(cte, seen_from): &(usize, usize)| {
                    name.len() == 1 && at >= *seen_from && name_at(tokens, *cte) == name_at(tokens, at)
                };
                if tokens.are(at, &["rows", "from"]) || name.len() > 3 {
                    return None;
                }
                if tokens.kind(name.end) != Kind::Open && !ctes.iter().any(is_cte) {
                    tables.push(name);
                }
                Place::InFrom
            }
            (Kind::Reserved, Place::InQuery) if tokens.starts_from(at) => Place::BeforeTable,
            (Kind::Word, Place::InFrom) if tokens.is(at, "join") => Place::BeforeTable,
            (Kind::Reserved, Place::InFrom) if ends_from(tokens, at) => Place::InQuery,
            _ => place,
        };
    }
    Some(tables)
}

fn ends_from(tokens: &Tokens<'_>, at: usize) -> bool {
    tokens.is_any(at, &["where", "having", "window", "limit", "offset", "fetch", "union", "intersect", "except"])
        || tokens.is_any(at, &["group", "order"]) && tokens.is(at + 1, "by")
}

/// The token that names each CTE of the statement's own WITH, and the token from which it is in sight.
fn ctes(tokens: &Tokens<'_>) -> Option<Vec<(usize, usize)>> {
    const MOST: usize = 64;
    let (start, mut ctes) = (tokens.statement().start, Vec::new());
    let is_recursive = tokens.is(start + 1, "recursive");
    let mut name = start + 1 + usize::from(is_recursive);
    while tokens.is(start, "with") {
        let keyword = if tokens.kind(name + 1) == Kind::Open { tokens.after(name + 1) } else { name + 1 };
        let end = tokens.after((keyword..keyword + 4).find(|at| tokens.kind(*at) == Kind::Open)?);
        if !tokens.is(keyword, "as") || tokens.is_any(end, &["search", "cycle"]) || ctes.len() == MOST {
            return None;
        }
        ctes.push((name, if is_recursive { start } else { end }));
        if tokens.kind(end) != Kind::Comma {
            break;
        }
        name = end + 1;
    }
    Some(ctes)
}

/// Whether the query names a column that a rule could apply to, or could take in a whole row.
fn may_reach_closed_column(tokens: &Tokens<'_>, tables: &[Run], rules: &Rules) -> bool {
    // The tokens that define what a table is called: its name, and whatever may be its alias.
    let mut defining: Vec<usize> =
        tables.iter().flat_map(|run| [run.end - 1, run.end + usize::from(tokens.is(run.end, "as"))]).collect();
    defining.retain(|at| {
        tokens.is_name(*at)
            && (tokens.kind(*at) != Kind::Reserved
                || tokens.kind(at + 1) != Kind::Open
                    && !ends_from(tokens, *at)
                    && !tokens.is_any(*at, &["on", "using"]))
    });
    defining.retain(|at| !tokens.is_any(*at, &["join", "left", "right", "inner", "full", "cross"]));
    let is_unusual = tables.len() > 16
        || tables.iter().any(|run| tokens.is(run.end, "*") || tokens.kind(run.start.wrapping_sub(1)) == Kind::Open);
    let row_names: Vec<_> = defining.iter().map(|at| name_at(tokens, *at)).collect();
    is_unusual
        || tokens.statement().any(|at| match tokens.kind(at) {
            Kind::Operator => {
                let is_count = tokens.kind(at.wrapping_sub(1)) == Kind::Open && tokens.kind(at + 1) == Kind::Close;
                let is_product = matches!(tokens.kind(at + 1), Kind::Name | Kind::Quoted | Kind::Number | Kind::Param)
                    && tokens.kind(at.wrapping_sub(1)) != Kind::Dot;
                tokens.is(at, "*") && !is_count && !is_product
            }
            _ if !tokens.is_name(at) => false,
            _ if tokens.is_any(at, &["natural", "table"]) => true,
            // A list of column aliases.
            _ if defining.contains(&at) => tokens.kind(at + 1) == Kind::Open,
            _ => {
                let name = name_at(tokens, at);
                let is_row = match tokens.kind(at.wrapping_sub(1)) {
                    Kind::Dot if rules.functions.takes_row(&name) => true,
                    _ => tokens.kind(at + 1) != Kind::Dot && row_names.contains(&name),
                };
                is_row || rules.access.watches(&name)
            }
        })
}

/// Whether a warning of a wrong answer could apply.
fn may_mislead(tokens: &Tokens<'_>, tables: usize) -> bool {
    tokens.statement().filter(|at| tokens.kind(at + 1) == Kind::Open).any(|at| {
        let aggregates = ["sum", "avg", "count"].iter().any(|name| tokens.word(at).eq_ignore_ascii_case(name));
        let is_negated = tokens.is(at, "in") && tokens.is(at + 2, "select") || tokens.is(at, "any");
        aggregates && tables > 1 && !tokens.is_any(at + 2, &["*", "distinct"])
            || is_negated && tokens.statement().any(|at| tokens.is(at, "not"))
    })
}
