//! Turns the core's plan of a write into what must be counted, from the catalog alone.

use bson::{Document, doc};
use sandal_core::{Action, Dialect, Guard, Loss, Match, Rows as Selected, Selection, TableName, Verdict, Write};

use super::cascade::{Effect, Graph};
use super::query::Query;
use crate::engine::{Event, Relation};
use crate::{Database, Result, Value};
use sandal_core::catalog::TableKind;

const SAMPLE_ROWS: i32 = 5;

/// Stands for the name of a table that the access rules close.
const CLOSED_TABLE: &str = "(closed table)";

/// The most rows that one write changes in its own table.
pub(super) enum Own {
    Listed(u64),
    Produced(Query),
    /// Existing rows of the target at this position, and one more if it may insert instead.
    Selected {
        rows: Query,
        target: Option<usize>,
        only: bool,
        upsert: bool,
    },
}

/// The count of a table other than by a write's own filter.
pub(super) struct TableCount {
    pub id: String,
    pub label: String,
    pub rows: Query,
    /// See [`Reach`](super::cascade::Reach).
    pub changes: Vec<Query>,
    pub earlier: Option<Query>,
}

#[derive(Default)]
pub(super) struct Survey {
    /// The verdict's dry run.
    pub selected: Vec<Query>,
    pub own: Vec<Own>,
    pub lost: Vec<TableCount>,
    pub cascades: Vec<TableCount>,
    pub sample: Option<Query>,
    pub targets: Vec<Relation>,
    /// The ids of the targets that gain rows.
    pub inserted_into: Vec<String>,
    /// The tables that are dropped or emptied.
    pub doomed: Vec<Relation>,
    pub triggers: Vec<String>,
    /// Some table cannot be rolled back.
    pub irreversible: bool,
    /// A foreign key reaches a table that the access rules close.
    pub reaches_closed: bool,
    /// Why the rows of its own tables cannot be counted.
    pub own_gap: Option<&'static str>,
    /// Why its cascades, or the rows that it loses, cannot be.
    pub other_gap: Option<&'static str>,
}

struct Surveyor<'a> {
    database: &'a Database,
    guard: Guard,
    params: &'a [Value],
    /// The statement is a TRUNCATE. A DROP with CASCADE removes foreign keys, and leaves their rows.
    truncates: bool,
    survey: Survey,
}

impl Survey {
    pub async fn of(database: &Database, verdict: &Verdict, params: &[Value]) -> Result<Self> {
        let plan = verdict.plan();
        let selected = match database.dialect() {
            Dialect::Mongodb => plan.counts.iter().cloned().map(Query::Command).collect(),
            _ => verdict.dry_run.iter().map(|count| Query::sql(count.query.clone(), &count.params, params)).collect(),
        };
        let irreversible = plan.is_ddl && matches!(database.dialect(), Dialect::Mysql | Dialect::Mongodb);
        let survey = Self { selected, irreversible, ..Self::default() };
        let truncates = plan.truncates;
        let mut surveyor = Surveyor {
            database,
            guard: database.tables(&[], std::time::Duration::ZERO).await?.guard,
            params,
            truncates,
            survey,
        };
        for write in &plan.writes {
            surveyor.write(write).await?;
        }
        for loss in &plan.lost {
            surveyor.loss(loss, plan.cascades).await?;
        }
        Ok(surveyor.survey)
    }
}

impl Surveyor<'_> {
    async fn relation(&self, table: &TableName) -> Result<Option<Relation>> {
        self.database.engine().relation(table, &self.database.context).await
    }

    async fn write(&mut self, write: &Write) -> Result<()> {
        let known = self.survey.targets.iter().position(|target| target.name == write.table);
        let target = match known {
            Some(known) => Some(known),
            None => self.relation(&write.table).await?.map(|relation| {
                let known = self.survey.targets.iter().position(|target| target.name == relation.name);
                known.unwrap_or_else(|| {
                    self.survey.targets.push(relation);
                    self.survey.targets.len() - 1
                })
            }),
        };
        let relation = target.and_then(|index| self.survey.targets.get(index)).cloned();
        self.own(write, target, relation.as_ref());
        // The engine reports a table that does not exist.
        let Some(relation) = relation else { return Ok(()) };
        if relation.is_view && self.database.dialect() == Dialect::Mysql {
            self.survey.other_gap = Some("what a view's tables cascade to is not known");
        }
        if matches!(write.action, Action::Insert | Action::Upsert | Action::Replace) {
            self.survey.inserted_into.push(relation.id.clone());
            self.note(&relation, Event::Insert);
        }
        let effect = match write.action {
            Action::Insert => return Ok(()),
            Action::Delete | Action::Replace => Effect::Delete,
            Action::Update | Action::Upsert => Effect::Update(write.columns.clone()),
        };
        let graph = self.explore(relation, effect).await?;
        match &write.rows {
            _ if graph.nodes.len() == 1 => {}
            Selected::Selected(selection) => {
                let (root, params) = self.select(selection, &qualified(selection, &graph.root_columns()));
                self.cascades(&graph, &root, &params);
            }
            _ => self.survey.other_gap = Some("foreign keys cascade from rows that no read can select"),
        }
        Ok(())
    }

    fn own(&mut self, write: &Write, target: Option<usize>, relation: Option<&Relation>) {
        let (rows, sample, upsert) = match &write.rows {
            Selected::Inserted(inserted) => {
                let own = match &inserted.rows {
                    sandal_core::NewRows::Values(rows) => Own::Listed(rows.len() as u64),
                    sandal_core::NewRows::Query { query, .. } => {
                        let from = [
                            vec![sandal_core::Piece::Text("(".into())],
                            query.0.clone(),
                            vec![sandal_core::Piece::Text("\n) AS sandal_rows".into())],
                        ];
                        let rows = Selection {
                            with: inserted.with.clone(),
                            from: sandal_core::Sql(from.concat()),
                            ..Selection::default()
                        };
                        let (count, params) = self.select(&rows, "count(*)");
                        Own::Produced(Query::sql(count, &params, self.params))
                    }
                };
                return self.survey.own.push(own);
            }
            Selected::Unknown => {
                return self.survey.own_gap = Some("no read can tell which rows it changes");
            }
            Selected::Listed(rows) => return self.survey.own.push(Own::Listed(*rows)),
            Selected::Produced(count) if self.database.dialect() != Dialect::Mongodb => {
                return self.survey.own.push(Own::Produced(Query::sql(
                    count.query.clone(),
                    &count.params,
                    self.params,
                )));
            }
            Selected::Produced(_) => return self.survey.own_gap = Some("no read can tell which documents it changes"),
            Selected::Selected(selection) => {
                let sample = relation.and_then(|relation| self.sample(selection, relation));
                let (rows, params) = self.select(selection, "1");
                let count = format!("SELECT count(*) FROM ({rows}\n) AS sandal_rows");
                (Query::sql(count, &params, self.params), sample, false)
            }
            Selected::Matched(matched) => {
                let limit = matched.single.then(|| doc! { "$limit": 1 });
                let count = aggregate(&write.table, matched, limit.into_iter().chain([doc! { "$count": "n" }]));
                let sort = matched.sort.iter().map(|sort| doc! { "$sort": sort });
                let limit = doc! { "$limit": if matched.single { 1 } else { SAMPLE_ROWS } };
                let only_ids = self.guard.hides_columns(&write.table).then(|| doc! { "$project": { "_id": 1 } });
                let sample = aggregate(&write.table, matched, sort.chain([limit]).chain(only_ids));
                (count, self.guard.allows_column(&write.table, "_id").then_some(sample), matched.upsert)
            }
        };
        self.survey.own.push(Own::Selected { rows, target, only: write.only, upsert });
        self.survey.sample = self.survey.sample.take().or(sample);
    }

    fn sample(&self, selection: &Selection, relation: &Relation) -> Option<Query> {
        let open = relation.columns.iter().filter(|column| self.guard.allows_column(&relation.name, column));
        let open: Vec<_> = open.map(|column| self.database.dialect().quote(column)).collect();
        let (rows, params) = (!open.is_empty()).then(|| self.select(selection, &qualified(selection, &open)))?;
        let text = format!("SELECT * FROM ({rows}\n) AS sandal_rows LIMIT {SAMPLE_ROWS}");
        Some(Query::sql(text, &params, self.params))
    }

    /// A read of the selected rows, and the positions of the parameters it takes.
    fn select(&self, selection: &Selection, list: &str) -> (String, Vec<usize>) {
        use sandal_core::Piece;
        let mut params = Vec::new();
        let mut text = |sql: &sandal_core::Sql| -> String {
            let pieces = sql.0.iter().map(|piece| match piece {
                Piece::Text(text) | Piece::Proposed(text) => text.clone(),
                Piece::Param(position) => {
                    params.push(*position);
                    if self.database.dialect() == Dialect::Postgres { format!("${}", params.len()) } else { "?".into() }
                }
            });
            pieces.collect()
        };
        let [with, from, filter, tail] =
            [&selection.with, &selection.from, &selection.filter, &selection.tail].map(&mut text);
        let keyword = if filter.is_empty() { "" } else { " WHERE " };
        (format!("{with}SELECT {list} FROM {from}{keyword}{filter}{tail}"), params)
    }

    async fn explore(&mut self, relation: Relation, effect: Effect) -> Result<Graph> {
        let graph = Graph::explore(self.database, relation, effect).await?;
        graph.nodes.iter().for_each(|node| self.note(&node.relation, node.effect.event()));
        if !graph.complete {
            self.survey.other_gap = Some("some of its foreign keys cannot be followed");
        }
        Ok(graph)
    }

    /// Takes note of what follows from `event` happening to a table.
    fn note(&mut self, relation: &Relation, event: Event) {
        self.survey.irreversible |= !relation.rolls_back;
        for trigger in relation.triggers.iter().filter(|trigger| trigger.event == event) {
            let name = if self.guard.allows_table(&relation.name) { &trigger.name } else { "a trigger" };
            let trigger = format!("{name} on {}", self.label(relation));
            if !self.survey.triggers.contains(&trigger) {
                self.survey.triggers.push(trigger);
            }
        }
    }

    fn label(&self, relation: &Relation) -> String {
        if self.guard.allows_table(&relation.name) { relation.label.clone() } else { CLOSED_TABLE.into() }
    }

    fn cascades(&mut self, graph: &Graph, root: &str, positions: &[usize]) {
        let query = |text| Query::sql(text, positions, self.params);
        for reach in graph.reaches(root) {
            self.survey.reaches_closed |= !self.guard.allows_table(&reach.relation.name);
            self.survey.cascades.push(TableCount {
                id: reach.relation.id.clone(),
                label: self.label(&reach.relation),
                rows: query(reach.distinct),
                changes: reach.changes.into_iter().map(query).collect(),
                earlier: reach.earlier.map(query),
            });
        }
    }

    async fn loss(&mut self, loss: &Loss, cascades: bool) -> Result<()> {
        let (engine, dialect) = (self.database.engine(), self.database.dialect());
        let schema = match loss {
            Loss::Table(table) => return self.lost_table(table, cascades).await,
            Loss::Partitions(..) | Loss::Column(..) | Loss::Retyped { .. } | Loss::Object { .. } => return Ok(()),
            Loss::Schema(name) => Some(name),
            Loss::Database(name) if name.as_ref().is_none_or(|name| name == engine.database()) => {
                name.as_ref().filter(|_| dialect == Dialect::Mysql)
            }
            Loss::Database(_) => {
                self.survey.other_gap = Some("the rows of another database cannot be counted from this one");
                return Ok(());
            }
        };
        for table in engine.tables(crate::engine::Wanted::Names, &self.database.context).await? {
            if !matches!(table.kind, TableKind::View | TableKind::Sequence)
                && !table.is_partition
                && schema.is_none_or(|name| table.name.schema.as_ref() == Some(name))
            {
                let relation = self.relation(&table.name).await?;
                relation.into_iter().for_each(|relation| self.lose(relation, true));
            }
        }
        Ok(())
    }

    async fn lost_table(&mut self, table: &TableName, cascades: bool) -> Result<()> {
        let Some(relation) = self.relation(table).await?.filter(|relation| !relation.is_view) else { return Ok(()) };
        self.lose(relation.clone(), false);
        match self.database.dialect() {
            // Dropping a table first deletes its rows, and the foreign keys act on that.
            Dialect::Sqlite => {
                let graph = Graph::explore(self.database, relation.clone(), Effect::Delete).await?;
                graph.nodes.iter().skip(1).for_each(|node| self.note(&node.relation, node.effect.event()));
                self.cascades(
                    &graph,
                    &format!("SELECT {} FROM {}", graph.root_columns().join(", "), relation.sql),
                    &[],
                );
            }
            Dialect::Postgres if self.truncates && cascades => {
                for node in self.explore(relation, Effect::Truncate).await?.nodes.into_iter().skip(1) {
                    self.lose(Relation::clone(&node.relation), true);
                }
            }
            Dialect::Postgres if self.truncates => self.note(&relation, Event::Truncate),
            _ => {}
        }
        Ok(())
    }

    fn lose(&mut self, relation: Relation, alone: bool) {
        if self.survey.doomed.iter().all(|doomed| doomed.name != relation.name) {
            let (id, label) = (relation.id.clone(), self.label(&relation));
            let rows = all_rows(self.database.dialect(), &relation, alone, None);
            self.survey.lost.push(TableCount { id, label, rows, changes: Vec::new(), earlier: None });
            self.survey.doomed.push(relation);
        }
    }
}

/// Counts the rows of a table, stopping at `most`.
pub(super) fn all_rows(dialect: Dialect, relation: &Relation, alone: bool, most: Option<u64>) -> Query {
    let table = if alone { &relation.sql_alone } else { &relation.sql };
    match (dialect, most) {
        (Dialect::Mongodb, _) => {
            let limit = most.map(|most| doc! { "$limit": i64::try_from(most).unwrap_or(i64::MAX) });
            let pipeline: Vec<_> = limit.into_iter().chain([doc! { "$count": "n" }]).collect();
            Query::Command(doc! { "aggregate": &relation.name.name, "pipeline": pipeline, "cursor": {} })
        }
        (_, None) => Query::Sql(format!("SELECT count(*) FROM {table}"), Vec::new()),
        (_, Some(most)) => {
            Query::Sql(format!("SELECT count(*) FROM (SELECT 1 FROM {table} LIMIT {most}) AS sandal_rows"), Vec::new())
        }
    }
}

fn qualified(selection: &Selection, columns: &[String]) -> String {
    columns.iter().map(|column| format!("{}.{column}", selection.qualifier)).collect::<Vec<_>>().join(", ")
}

fn aggregate(collection: &TableName, matched: &Match, stages: impl Iterator<Item = Document>) -> Query {
    let pipeline: Vec<_> = std::iter::once(doc! { "$match": &matched.filter }).chain(stages).collect();
    let mut command = doc! { "aggregate": &collection.name, "pipeline": pipeline, "cursor": {} };
    command.extend(matched.options.clone());
    Query::Command(command)
}
