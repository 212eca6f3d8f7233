//! Puts rows that an engine would give in the order of masked values in another: by the caller's keys, then by the open
//! outputs, and then by chance.

use super::{Rewriter, edits::Edits, limit, tenant_sql::barrier};
use crate::{
    Dialect, Finding, Rule,
    bind::{Output, Place, Presence, Quirks, Reorderable},
    catalog::Column,
    finding::Stop,
    judge::{SortKey, TypeClass},
    parse::tree::{Body, ChangeKind, Expr, ExprKind, Query},
    text::{Kind, Run, Tokens, deeper},
};

/// The calls whose values PostgreSQL can sort, whatever they are given.
const SORTABLE_CALLS: &[&str] =
    &["count", "sum", "avg", "min", "max", "round", "rank", "dense_rank", "row_number", "date_trunc", "lower", "upper"];

pub(super) fn reorder(rewriter: Rewriter<'_, '_>, edits: &mut Edits<'_>) -> Result<(), Stop> {
    for reordering in &rewriter.judged.reorderings {
        let Some(reorderable) = rewriter.subject.bound.reorderable.get(reordering.query) else { continue };
        Sort::new(rewriter, reorderable)?.edit(&reordering.outputs, edits)?;
    }
    Ok(())
}

/// What the innermost brackets around a run hold.
pub(super) fn brackets_around(tokens: &Tokens<'_>, run: &Run) -> Option<Run> {
    let holds_it = |at: &usize| tokens.kind(*at) == Kind::Open && tokens.after(*at) > run.end;
    tokens.before(run.start).find(holds_it).map(|open| tokens.inside(open))
}

/// One query, and where its clauses stand.
struct Sort<'r, 'a> {
    rewriter: Rewriter<'r, 'a>,
    query: &'a Query<'a>,
    place: Place,
    outputs: Vec<&'a Output<'a>>,
    /// From the end of its WITH clause to its ORDER BY, or to the place for one.
    body: Run,
    /// The token after the keys of ORDER BY. It is the end of the body if there are none.
    after_keys: usize,
    is_paged: bool,
    is_whole_statement: bool,
}

impl<'r, 'a> Sort<'r, 'a> {
    fn new(rewriter: Rewriter<'r, 'a>, reorderable: &Reorderable<'a>) -> Result<Self, Stop> {
        let (tokens, mut query) = (rewriter.subject.tokens, reorderable.query);
        let is_inserted =
            |kind: &ChangeKind<'_>| matches!(kind, ChangeKind::Insert(it) if std::ptr::addr_eq(it.rows, query));
        let insert = rewriter.subject.bound.changes.iter().find(|bound| is_inserted(&bound.change.kind));
        let own = insert.and_then(|bound| bound.change.clauses.joined.clone());
        let own = own.or_else(|| brackets_around(tokens, &query.run));
        let (is_whole_statement, mut run) = (own.is_none(), own.unwrap_or_else(|| tokens.statement()));
        run.start = limit::body(tokens, run.clone());
        while tokens.kind(run.start) == Kind::Open && tokens.after(run.start) == run.end {
            run = tokens.inside(run.start);
            run.start = limit::body(tokens, run.clone());
        }
        while let (Body::Nested(inner), [], []) = (query.body, query.order, query.paging) {
            query = inner;
        }
        let is_clause =
            |at: &usize| tokens.kind(at.wrapping_sub(1)) != Kind::Dot && !tokens.follows(*at, &["as", "for"]);
        let starts_paging = |at: usize| {
            let has_count =
                tokens.dialect == Dialect::Postgres || matches!(tokens.kind(at + 1), Kind::Number | Kind::Param);
            tokens.is(at, "limit")
                || tokens.is(at, "offset") && has_count
                || tokens.is(at, "fetch") && tokens.is_any(at + 1, &["first", "next"])
        };
        let ends_keys = |at: &usize| starts_paging(*at) || tokens.starts_lock(*at) || tokens.are(*at, &["for", "read"]);
        let after_keys = tokens.level(run.clone()).filter(is_clause).find(ends_keys).unwrap_or(run.end);
        let order = tokens.level(run.start..after_keys).filter(is_clause).find(|at| tokens.are(*at, &["order", "by"]));
        let outputs = reorderable.result.outputs.iter().filter(|output| output.is_present()).collect();
        let (body, is_paged) = (run.start..order.unwrap_or(after_keys), starts_paging(after_keys));
        let sort =
            Self { rewriter, query, place: reorderable.place, outputs, body, after_keys, is_paged, is_whole_statement };
        if tokens.kind(run.start) == Kind::Open && tokens.after(run.start) == sort.body.end {
            return Err(sort.refusal("leave out the brackets around the query"));
        }
        if tokens.level(after_keys..run.end).any(|at| tokens.are(at, &["with", "ties"])) {
            return Err(sort.refusal("use LIMIT in place of WITH TIES"));
        }
        Ok(sort)
    }

    fn refusal(&self, hint: &str) -> Stop {
        let message = "these rows would come in the order of masked values".to_owned();
        Finding::worded(Rule::MaskedUse, message, self.rewriter.subject.tokens.place(&self.body)).hinting(hint).into()
    }

    fn edit(&self, kinds: &[SortKey], edits: &mut Edits<'_>) -> Result<(), Stop> {
        let (dialect, is_write) = (self.rewriter.rules.dialect, !self.rewriter.subject.bound.changes.is_empty());
        let (mut keys, mut needs_chance, mut is_placed) = (Vec::new(), false, true);
        for (position, (output, kind)) in self.outputs.iter().zip(kinds).enumerate() {
            is_placed &= output.presence == Presence::Shown;
            match kind {
                SortKey::Open if is_placed && self.is_sortable(position, output) => {
                    keys.push((position + 1).to_string())
                }
                // Elsewhere a join could still tell such rows apart.
                SortKey::Hidden if self.is_whole_statement => {}
                _ => needs_chance = true,
            }
        }
        if needs_chance && is_write && self.is_paged {
            return Err(
                self.refusal("a write must select the same rows each time: select only open columns under LIMIT")
            );
        }
        keys.extend(needs_chance.then(|| chance(dialect).to_owned()));
        if keys.is_empty() {
            return Ok(());
        }
        if self.needs_subquery(needs_chance) {
            self.query.order.iter().try_for_each(|key| self.number(key, edits))?;
            edits.before(self.body.start, "SELECT * FROM (");
            edits.after(self.body.end, ") AS sandal_rows");
        }
        let lead = if self.body.end == self.after_keys { " ORDER BY " } else { ", " };
        edits.after(self.after_keys, format!("{lead}{}", keys.join(", ")));
        if self.place == Place::Table && !self.is_paged && dialect != Dialect::Postgres {
            edits.after(self.after_keys, barrier(dialect));
        }
        Ok(())
    }

    /// PostgreSQL cannot sort some types, and MySQL sorts long values badly.
    fn is_sortable(&self, position: usize, output: &Output<'_>) -> bool {
        let dialect = self.rewriter.rules.dialect;
        match (output.origin, self.query.body) {
            _ if dialect == Dialect::Sqlite => true,
            (Some(origin), _) => has_sortable_type(dialect, origin.column),
            _ if dialect == Dialect::Mysql => true,
            (None, Body::SetOperation { compares_rows, .. }) => compares_rows,
            (None, Body::Select(select)) => {
                let item = select
                    .items
                    .get(position)
                    .filter(|_| !select.items.iter().any(|item| matches!(item.value.kind, ExprKind::Star(_))));
                select.distinct || item.is_some_and(|item| self.gives_sortable(&item.value))
            }
            (None, _) => false,
        }
    }

    fn gives_sortable(&self, expr: &'a Expr<'a>) -> bool {
        use ExprKind as E;
        match expr.kind {
            E::Call(call) => call.is_any(SORTABLE_CALLS),
            E::Column(_) => self
                .rewriter
                .subject
                .bound
                .reference(expr)
                .and_then(|it| it.origin)
                .is_some_and(|origin| has_sortable_type(Dialect::Postgres, origin.column)),
            E::Compare(..) | E::IsNull(_) | E::In(_) | E::Between(_) | E::Like(_) | E::Exists(_) => true,
            E::Not(_) | E::And(_) | E::Or(_) => true,
            E::Operation("+" | "-" | "*" | "/" | "%" | "||" | "coalesce" | "nullif", parts) | E::Case(parts) => {
                parts.iter().all(|part| deeper(|| self.gives_sortable(part)))
            }
            _ => expr.is_literal(),
        }
    }

    /// Whether the engine refuses our keys in the query's own ORDER BY.
    fn needs_subquery(&self, needs_chance: bool) -> bool {
        let tokens = self.rewriter.subject.tokens;
        match (tokens.dialect, self.query.body) {
            (Dialect::Postgres, Body::Select(select)) => {
                select.distinct && needs_chance || self.query.order.len() < select.distinct_on.len()
            }
            // MariaDB sorts no rollup.
            (Dialect::Mysql, _) => {
                self.query.order.is_empty() && tokens.are(self.body.end.wrapping_sub(2), &["with", "rollup"])
            }
            (_, Body::SetOperation { branches, .. }) => {
                needs_chance || branches.last().is_some_and(|last| matches!(last.body, Body::Values(_)))
            }
            _ => false,
        }
    }

    /// Writes a key as the position of its output, which still means it outside a subquery.
    fn number(&self, key: &'a Expr<'a>, edits: &mut Edits<'_>) -> Result<(), Stop> {
        let (tokens, bound) = (edits.tokens, self.rewriter.subject.bound);
        let quirks = Quirks::of(tokens.dialect);
        let named = |name: &str| self.outputs.iter().position(|it| it.name.is_some_and(|own| quirks.same(own, name)));
        let position = match key.kind {
            ExprKind::Number(_) => return Ok(()),
            ExprKind::Collate(inner) if tokens.dialect == Dialect::Sqlite => return self.number(inner, edits),
            ExprKind::Column(name) if name.qualifier.is_none() && named(name.name).is_some() => named(name.name),
            _ => match (bound.reference(key).and_then(|reference| reference.origin), self.query.body) {
                (Some(origin), _) => self.outputs.iter().position(|output| {
                    output
                        .origin
                        .is_some_and(|own| (own.table.index, own.position) == (origin.table.index, origin.position))
                }),
                (None, Body::Select(select)) if select.items.len() == self.outputs.len() => {
                    let words = |expr: &Expr<'_>| expr.run.clone().map(|at| tokens.word(at));
                    select.items.iter().position(|item| words(&item.value).eq(words(key)))
                }
                (None, _) => None,
            },
        };
        let position = position.ok_or_else(|| self.refusal("sort by the names or positions of the outputs"))?;
        edits.replace(key.run.clone(), (position + 1).to_string());
        Ok(())
    }
}

fn has_sortable_type(dialect: Dialect, column: &Column) -> bool {
    !matches!(TypeClass::of(dialect, column), TypeClass::Other | TypeClass::Bytes)
}

fn chance(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Mysql => "RAND()",
        Dialect::Sqlite => "random()",
        Dialect::Postgres | Dialect::Mongodb => "pg_catalog.random()",
    }
}
