//! CREATE INDEX, DROP INDEX and REINDEX.

use super::is_on;
use crate::{
    Rule, TableName,
    catalog::Index,
    review::{
        Severity,
        cursor::{Cursor, LONGEST_NAME},
        elements::keys,
        locks::Mode,
        reviewer::{Reviewer, shown},
        session::version,
    },
};

/// A name for a constraint or an index, as PostgreSQL would make one.
pub(super) fn new_name(table: &TableName, columns: &[String], suffix: &str) -> String {
    let words = [&table.name].into_iter().chain(columns).map(|word| if word.contains('(') { "expr" } else { word });
    let mut stem = words.collect::<Vec<_>>().join("_");
    stem.truncate(stem.floor_char_boundary(LONGEST_NAME.saturating_sub(suffix.len() + 1)));
    format!("{stem}_{suffix}")
}

impl<'t> Reviewer<'_, '_, 't> {
    /// The statement with CONCURRENTLY before `rest`.
    fn concurrently(&self, rest: Cursor<'_>) -> Vec<String> {
        vec![self.edited(rest.until(rest), "CONCURRENTLY")]
    }

    pub(super) fn create_index(&mut self, mut rest: Cursor<'t>) {
        self.part = self.statement.until(rest);
        let (after_keyword, is_concurrent) = (rest, rest.eat("concurrently"));
        let may_exist = rest.eat("if not exists");
        let given = (!rest.is("on")).then(|| rest.name());
        rest.eat("on");
        let (is_only, table, keys) = (rest.is("only"), rest.table(), keys(rest));
        let name = given.unwrap_or_else(|| new_name(&table, &keys, "idx"));
        let is_partitioned = self.session.schema.is_partitioned(&table);
        let relation = self.session.schema.get(&table);
        let exists = may_exist && relation.table.indexes.iter().any(|index| index.name == name);
        // ONLY is of use on a partitioned table alone, where it builds nothing.
        let is_brief = exists || is_only && (is_partitioned || !relation.is_complete);
        let (unique, predicate) =
            (self.statement.is("create unique"), rest.after("where").map(|filter| filter.text().to_owned()));
        relation.table.indexes.push(Index { name: name.clone(), keys, unique, predicate, is_fulltext: false });

        let mut steps = Vec::new();
        if is_partitioned && !is_brief {
            self.index_by_partition(&table, &name, rest, &mut steps);
        }
        if is_concurrent {
            self.refuse_in_transaction("CREATE INDEX CONCURRENTLY");
            self.lock(&table, Mode::ShareUpdateExclusive);
            if is_partitioned {
                self.fails("a partitioned table cannot be indexed concurrently", BY_PARTITION).suggest(&steps);
            } else if may_exist {
                let message =
                    "if the build fails it leaves an invalid index, which `IF NOT EXISTS` then takes for done";
                self.about(&table, Severity::Note, Rule::InvalidIndex, message);
            }
            return self.check_concurrent_builds(&table);
        }
        self.lock(&table, Mode::Share);
        let (severity, until) =
            if is_brief { (Severity::Note, "for a moment") } else { (Severity::Error, "until the index is built") };
        if !is_brief {
            self.reads_all_of(&table);
        }
        if !is_partitioned && !is_brief {
            steps = self.concurrently(after_keyword);
        }
        let message = format!("blocks writes to `{}` {until}", shown(&table));
        if let Some(remark) = self.about(&table, severity, Rule::IndexNotConcurrent, &message) {
            remark.suggest(&steps).finding.lock = Some(Mode::Share.into());
            if is_partitioned {
                remark.hint(BY_PARTITION);
            }
        }
    }

    fn check_concurrent_builds(&mut self, table: &TableName) {
        let message = "on PostgreSQL 14.0 to 14.3, an index that is built concurrently can miss rows";
        if matches!(version(&self.session.schema.known.server), [14, 0..=3, _])
            && let Some(remark) = self.about(table, Severity::Error, Rule::InvalidIndex, message)
        {
            remark.hint("upgrade the server first");
        }
    }

    /// The steps that index a partitioned table without blocking it. `definition` is all that follows its name.
    fn index_by_partition(&mut self, table: &TableName, name: &str, definition: Cursor<'_>, steps: &mut Vec<String>) {
        let create = if self.statement.is("create unique") { "CREATE UNIQUE INDEX" } else { "CREATE INDEX" };
        let (index, target) = (self.quote(name), self.beside(table, &table.name));
        if !self.session.schema.is_partitioned(table) {
            return steps.push(format!("{create} CONCURRENTLY {index} ON {target} {}", definition.text()));
        }
        steps.push(format!("{create} {index} ON ONLY {target} {}", definition.text()));
        // Taking them out ends the walk, should a faulty script make a table its own partition.
        let partitions = std::mem::take(&mut self.session.schema.get(table).table.children);
        for (position, partition) in partitions.iter().enumerate() {
            let fits = partition.name.len() + name.len() < LONGEST_NAME;
            let suffix = if fits { name.to_owned() } else { format!("idx{position}") };
            let own = new_name(partition, &[], &suffix);
            self.session.schema.consulted.push(partition.clone());
            self.index_by_partition(partition, &own, definition, steps);
            steps.push(format!(
                "ALTER INDEX {} ATTACH PARTITION {}",
                self.beside(table, name),
                self.beside(partition, &own)
            ));
        }
        self.session.schema.get(table).table.children = partitions;
    }

    pub(super) fn drop_index(&mut self, mut rest: Cursor<'t>) {
        self.part = self.statement.until(rest);
        let (after_keyword, is_concurrent) = (rest, rest.eat("concurrently"));
        rest.eat("if exists");
        let indexes = rest.tables();
        if is_concurrent {
            self.refuse_in_transaction("DROP INDEX CONCURRENTLY");
        }
        for index in &indexes {
            let table = self.session.schema.table_of_index(index);
            let is_partitioned = table.as_ref().is_some_and(|table| self.session.schema.is_partitioned(table));
            let is_possible = indexes.len() == 1 && !rest.has("cascade") && !is_partitioned;
            table.iter().for_each(|table| self.session.schema.drop_constraint(table, &index.name));
            if is_concurrent {
                self.lock_related(table, Mode::ShareUpdateExclusive);
                if !is_possible {
                    let message = "CONCURRENTLY drops one index, without CASCADE, and none of a partitioned table";
                    self.fails(message, "drop one at a time, or leave out `CONCURRENTLY`");
                }
                continue;
            }
            let table = table.unwrap_or_else(|| index.clone());
            let steps = if is_possible { self.concurrently(after_keyword) } else { Vec::new() };
            let message = "blocks reads and writes of the index's table while it waits and drops";
            self.lock(&table, Mode::AccessExclusive);
            if let Some(remark) = self.about(&table, Severity::Note, Rule::IndexNotConcurrent, message) {
                remark.suggest(&steps).finding.lock = Some(Mode::AccessExclusive.into());
            }
        }
    }

    pub(super) fn reindex(&mut self, mut rest: Cursor<'t>) {
        let options = rest.bracket();
        let kind = rest.name();
        self.part = self.statement.until(rest);
        let (steps, is_concurrent) =
            (self.concurrently(rest), rest.eat("concurrently") || is_on(options, "concurrently"));
        let name = rest.table();
        let table = if kind == "index" { self.session.schema.table_of_index(&name) } else { None }.unwrap_or(name);
        if is_concurrent || !matches!(&*kind, "index" | "table") || self.session.schema.is_partitioned(&table) {
            self.refuse_in_transaction("this REINDEX");
        }
        if is_concurrent {
            self.check_concurrent_builds(&table);
        } else if kind != "system" {
            let message = "blocks writes, and reads that plan with the index, until it is rebuilt";
            self.blocks_saying(&table, Mode::Share, Rule::IndexNotConcurrent, message, &steps);
        }
    }
}

const BY_PARTITION: &str = "index the parent `ONLY`, then build each partition's index concurrently and attach it";
