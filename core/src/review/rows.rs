//! The statements of a script that read or change rows.

use super::{
    Severity,
    cursor::Cursor,
    reviewer::{Reviewer, shown},
};
use crate::{Dialect, Rule, TableName, builtins::builtin, text::Kind};

const VERBS: &[&str] = &["insert", "replace", "update", "delete", "merge", "select", "perform", "copy"];

/// The tables in which migration tools note their progress. They are small, and nobody else uses them.
const BOOKKEEPING: &[&str] = &[
    "alembic_version",
    "ar_internal_metadata",
    "schema_migrations",
    "django_migrations",
    "flyway_schema_history",
    "databasechangelog",
    "databasechangeloglock",
    "goose_db_version",
    "knex_migrations",
    "knex_migrations_lock",
    "_prisma_migrations",
    "_sqlx_migrations",
    "__EFMigrationsHistory",
];

impl<'t> Reviewer<'_, '_, 't> {
    /// A query, or a change to rows.
    pub fn rows_statement(&mut self, mut rest: Cursor<'t>) {
        if rest.eat("with") {
            let main = rest.before(VERBS);
            for inner in main.positions().filter_map(|mut at| at.bracket()).filter(|inner| inner.is_any(VERBS)) {
                self.rows_statement(inner);
            }
            rest.at = main.end;
        }
        let whole = rest;
        self.reads_sources(whole);
        if rest.is_any(&["select", "perform"]) {
            return self.check_calls(whole);
        }
        if !rest.eat_any(VERBS) {
            return;
        }
        while rest.eat_any(&["low_priority", "quick", "ignore", "into", "from"]) {}
        let table = rest.table();
        if whole.is_any(&["insert", "replace", "merge", "copy"]) {
            self.session.schema.get(&table).is_filled = true;
        } else if !BOOKKEEPING.contains(&&*table.name) && !self.selects_by_key(&table, rest) {
            self.reads_all_of(&table);
            if !rest.has("limit") && self.selects_all(whole) {
                self.changes_every_row(&table, whole.is("delete"));
            }
        }
    }

    fn selects_all(&self, write: Cursor<'_>) -> bool {
        !write.has("where") && !write.has("join") || (self.session.is_unbounded)(write.text())
    }

    fn changes_every_row(&mut self, table: &TableName, deletes: bool) {
        let message = match deletes {
            true => format!("deletes every row of `{}`", shown(table)),
            false => format!("changes every row of `{}`, and blocks writes to each until it commits", shown(table)),
        };
        self.about(table, Severity::Error, Rule::EveryRow, &message);
    }

    /// Whether the filter is `key = constant`. Where the keys are unknown, `id` is taken for one.
    fn selects_by_key(&mut self, table: &TableName, rest: Cursor<'_>) -> bool {
        let Some(mut filter) = rest.after("where").filter(|filter| !filter.has("or")) else { return false };
        let (column, relation) = (filter.table().name, self.session.schema.get(table));
        let is_key =
            relation.table.unique_keys().any(|key| key == [column.clone()]) || !relation.is_complete && column == "id";
        is_key && filter.eat_any(&["=", "in ("]) && matches!(filter.tokens.kind(filter.at), Kind::Number | Kind::Text)
    }

    /// Notes the tables that a query reads.
    pub fn reads_sources(&mut self, query: Cursor<'_>) {
        let (tokens, statement) = (query.tokens, self.statement);
        if tokens.dialect != Dialect::Postgres {
            return;
        }
        // Not the FROM of `extract(year FROM …)`, of `COPY`, or before the target of a DELETE.
        let is_clause = |from: usize| {
            let mut earlier =
                tokens.before(from).take_while(|at| !matches!(tokens.kind(*at), Kind::Open | Kind::Semicolon));
            tokens.starts_from(from)
                && earlier.any(|at| Cursor { at, ..query }.is_any(&["select", "perform", "update"]))
                && !tokens.follows(from, &["delete"])
        };
        let is_cte = |name: &str| {
            statement.all_positions().filter(|at| tokens.is_name(at.at)).any(|mut at| {
                let is_listed =
                    tokens.follows(at.at, &["with", "recursive"]) || tokens.word(at.at.wrapping_sub(1)) == ",";
                if !is_listed || at.name() != name {
                    return false;
                }
                at.bracket();
                at.is_any(&["as (", "as materialized", "as not"])
            })
        };
        let is_source = |at: &Cursor<'_>| {
            at.at > 0 && tokens.is_name(at.at) && (tokens.follows(at.at, &["join"]) || is_clause(at.at - 1))
        };
        for mut source in query.all_positions().filter(is_source) {
            let table = source.table();
            let is_system = table.name.starts_with("pg_") || table.schema.as_deref() == Some("information_schema");
            if !self.is_slow
                && !is_system
                && !source.is("(")
                && !BOOKKEEPING.contains(&&*table.name)
                && !is_cte(&table.name)
            {
                self.reads_all_of(&table);
            }
        }
    }

    /// A query is run in a migration for what its functions do.
    fn check_calls(&mut self, query: Cursor<'_>) {
        let tokens = query.tokens;
        let is_call = |at: &Cursor<'_>| {
            let is_alias = tokens.follows(at.at, &["as", "with"]) || tokens.kind(at.at - 1) == Kind::Close;
            tokens.kind(at.at) == Kind::Name && tokens.word(at.at + 1) == "(" && !is_alias
        };
        for mut call in query.all_positions().skip(1).filter(is_call).filter(|_| tokens.dialect == Dialect::Postgres) {
            let name = call.name();
            match builtin(Dialect::Postgres, &name) {
                None if self.is_volatile_function(&name) => {
                    self.say(Severity::Warning, Rule::OpaqueCode, &name).hint("review that function by itself");
                }
                Some(known) if known.rule == Some(Rule::SetsSequence) => self.check_new_number(call),
                _ => {}
            }
        }
    }

    /// `setval` to a number that is computed, as from `max(id)`, is the usual repair.
    fn check_new_number(&mut self, mut call: Cursor<'_>) {
        let arguments = call.bracket().map_or_else(Vec::new, Cursor::list);
        let [sequence, number, ..] = arguments.as_slice() else { return };
        let written = crate::text::unquote(sequence.word());
        let name = written.rsplit('.').next().unwrap_or(&written).trim_matches('"');
        if number.tokens.kind(number.at) == Kind::Number
            && !self.session.new_objects.contains(&format!("sequence {name}"))
        {
            self.say(Severity::Warning, Rule::SetsSequence, sequence.text())
                .hint("make sure that no row has one of the numbers to come");
        }
    }
}
