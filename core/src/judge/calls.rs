//! Functions and operators. One that is not on a list is judged by its body, if the catalog has that.

use super::{Judge, Protection, consult_behind};
use crate::{
    Dialect, Finding, Rule, Span, TableName,
    bind::{CallForm, CallUse},
    catalog::Operator,
    parse::tree::Name,
    rules::functions::Call,
    text::{Kind, Tokens},
};

/// The calls of MySQL and SQLite whose value differs each time. PostgreSQL's list marks its own.
const UNREPEATABLE: &[&str] =
    &["rand", "random", "random_bytes", "randomblob", "sysdate", "sys_guid", "uuid", "uuid_short"];

/// The calls that give the id which the session made last.
const LAST_ID: &[&str] = &["currval", "lastval", "last_insert_id", "last_insert_rowid"];

/// The operators that PostgreSQL's keywords stand for.
const IMPLIED: &[(&[&str], &[&str])] = &[
    (&["in", "using", "natural", "case", "nullif", "distinct"], &["=", "<>"]),
    (&["between"], &["<", "<=", ">", ">="]),
    (&["like"], &["~~", "!~~"]),
    (&["ilike"], &["~~*", "!~~*"]),
    (&["similar"], &["~", "!~"]),
];

/// What the body of a function does.
#[derive(Default)]
pub(crate) struct Routine {
    /// Why it is not harmless, if it is not.
    pub fault: Option<&'static str>,
    /// A call in it that is known to do harm.
    pub danger: Option<(Rule, String)>,
    /// It reads a table that the policy filters by tenant.
    pub reads_tenants: bool,
    pub reads: Vec<TableName>,
}

impl Judge<'_, '_, '_> {
    pub(super) fn calls(&mut self) {
        let functions = &self.rules.functions;
        for CallUse { name, form } in &self.bound.calls {
            let call = match *form {
                CallForm::Plain(arity) => Call { schema: name.qualifier, name: name.name, arity },
                CallForm::AfterValue if functions.hides_behind_dot(name.name, false) => Call::bare(name.name),
                CallForm::AfterRow if functions.hides_behind_dot(name.name, true) => Call::bare(name.name),
                CallForm::AfterValue | CallForm::AfterRow => continue,
            };
            if !self.call(call, self.tokens.place(&name.run)) {
                self.judged.impure.push(name.run.start);
            }
            let is_volatile = functions.known(call.name).is_some_and(|known| known.volatile)
                || UNREPEATABLE.iter().any(|name| name.eq_ignore_ascii_case(call.name))
                || functions.overloads(call).any(|function| function.volatile);
            if is_volatile {
                self.judged.unrepeatable.push(name.run.start);
            }
        }
        for operator in functions.doubtful_operators() {
            if let Some(at) = place_of(operator, self.tokens).filter(|_| self.may_reach(operator))
                && !self.call(Call::behind(operator), Some(self.tokens.span(at..at + 1)))
            {
                self.judged.impure.push(at);
            }
        }
        self.judged.impure.sort_unstable();
        self.judged.unrepeatable.sort_unstable();
        if self.names_last_id() {
            self.report.plan().names_last_id = true;
        }
    }

    fn names_last_id(&self) -> bool {
        let tokens = self.tokens;
        // `LAST_INSERT_ID(n + 1)` sets the id, where `LAST_INSERT_ID()` gives it.
        let sets_id = |name: &Name<'_>| {
            name.name.eq_ignore_ascii_case("last_insert_id") && !tokens.inside(name.run.end).is_empty()
        };
        // `@@last_insert_id`, `@@session.identity` and MariaDB's `PREVIOUS VALUE FOR s`.
        let is_other_form = |at: usize| match tokens.kind(at) {
            Kind::Variable => {
                let variable = tokens.slice(tokens.dotted(at)).to_ascii_lowercase();
                variable.starts_with("@@") && ["last_insert_id", "identity"].iter().any(|name| variable.ends_with(name))
            }
            _ => tokens.are(at, &["previous", "value", "for"]),
        };
        self.bound.calls.iter().any(|call| gives_last_id(call.name.name) && !sets_id(call.name))
            || self.rules.dialect == Dialect::Mysql && tokens.statement().any(is_other_form)
    }

    /// Judges a call, and says whether it is harmless.
    pub(super) fn call(&mut self, call: Call<'_>, span: Option<Span>) -> bool {
        let functions = &self.rules.functions;
        let rule = functions.judge(call);
        if rule.is_some_and(|rule| rule != Rule::UnknownFunction) {
            return self.report.call(call, span).is_none();
        }
        let is_builtin =
            functions.known(call.name).is_some() && call.schema.is_none_or(|schema| schema == "pg_catalog");
        let mut is_judged = rule.is_none() || is_builtin || functions.overloads(call).next().is_some();
        let mut fault = None;
        for function in functions.overloads(call) {
            let needs_body = rule.is_some() && !functions.admits(function);
            let may_read_tenants =
                self.rules.policy.tenancy.is_some() && !function.from_extension && function.body.is_some();
            if !needs_body && !may_read_tenants {
                continue;
            }
            let routine = self.stored.routine(function);
            consult_behind(
                &Protection { behind: routine.reads.clone(), ..Protection::default() },
                self.stored,
                self.report,
            );
            if routine.reads_tenants {
                let message = format!("the function `{}` reads a table that holds several tenants' rows", call.name);
                self.report
                    .refuse(Finding::new(Rule::NoTenantRule, &message, span).hinting("write its query out in full"));
            }
            if let Some((rule, inner)) = routine.danger.as_ref().filter(|_| needs_body) {
                self.report
                    .add(Finding::new(*rule, inner, span).hinting(format!("the function `{}` calls it", call.name)));
            }
            if needs_body && routine.fault.is_some() {
                (is_judged, fault) = (false, routine.fault);
            }
        }
        match fault {
            Some(fault) => {
                let name = TableName::new(call.schema, call.name).to_string();
                let hint =
                    format!("{fault}: write the query without it, or have the operator add it to `access.functions`");
                self.report.add(Finding::new(Rule::UnknownFunction, &name, span).hinting(hint));
            }
            None if !is_judged => _ = self.report.call(call, span),
            None if rule.is_none()
                && !is_builtin
                && !functions.overloads(call).any(|function| function.from_extension) =>
            {
                self.report.plan().calls_unknown = true;
            }
            None => {}
        }
        is_judged
    }

    /// Whether the statement can have values of the types that an operator was made for.
    fn may_reach(&self, operator: &Operator) -> bool {
        let bare = |type_name: &str| {
            type_name.trim_end_matches("[]").rsplit('.').next().unwrap_or("").trim_matches('"').to_lowercase()
        };
        operator.own_types.is_empty() || operator.own_types.iter().map(|own| bare(own)).any(|own| {
            let is_own = |type_name: &String| bare(type_name) == own;
            let in_tables = self.bound.tables.iter().any(|table| match table.entry {
                Some(entry) => entry.name.name.to_lowercase() == own
                    || entry.columns.iter().any(|column| is_own(&column.type_name) || column.base_type.as_ref().is_some_and(is_own)),
                None => !self.rules.access.is_system_table(table.name().qualifier, table.name().name),
            });
            let calls = self.bound.calls.iter().map(|used| Call { schema: used.name.qualifier, ..Call::bare(used.name.name) });
            in_tables
                || calls.flat_map(|call| self.rules.functions.overloads(call)).any(|function| is_own(&function.returns))
                || self.tokens.statement().any(|at| self.tokens.is_name(at) && bare(self.tokens.word(at)) == own)
                // An operator with a sign of its own is the only one that the sign can mean.
                || !IMPLIED.iter().any(|(_, signs)| signs.contains(&operator.name.as_str())) && !COMMON_SIGNS.contains(&operator.name.as_str())
        })
    }
}

pub(super) fn gives_last_id(function: &str) -> bool {
    LAST_ID.iter().any(|name| name.eq_ignore_ascii_case(function))
}

const COMMON_SIGNS: &[&str] =
    &["+", "-", "*", "/", "%", "^", "||", "&&", "@>", "<@", "->", "->>", "?", "@@", "&", "|", "<<", ">>"];

/// The first token that could stand for an operator.
pub(super) fn place_of(operator: &Operator, tokens: &Tokens<'_>) -> Option<usize> {
    let sign = operator.name.as_str();
    let words = IMPLIED.iter().filter(|(_, signs)| signs.contains(&sign)).flat_map(|(words, _)| *words);
    tokens.statement().find(|at| match tokens.kind(*at) {
        Kind::Operator => {
            let span = tokens.span(*at..at + 1);
            let written = tokens.masked.get(span.start..span.end).unwrap_or("").trim();
            written == sign || (written, sign) == ("!=", "<>")
        }
        _ => words.clone().any(|word| tokens.is(*at, word)),
    })
}
