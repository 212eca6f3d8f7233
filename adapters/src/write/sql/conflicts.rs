//! Finds the rows that an insert's own would conflict with, and what an upsert would make of them.

use std::collections::{HashMap, HashSet};

use sandal_core::{Action, Insertion, Piece, Sql, Write};

use super::SqlWriter;
use super::coerce::Storage;
use super::datum::Datum;
use super::predict::Subject;
use super::query::{Query, among};
use super::reader::{Found, Listed};
use super::selected::{Assigned, derived, new_values};
use super::target::Target;
use super::trace::{Row, columns_at, known, position, positions};

/// SQLite takes at most 500 parts in a UNION.
pub(super) const ROWS_AT_ONCE: usize = 200;

/// A unique key that a new row can conflict on.
pub(super) struct UniqueKey<'a> {
    pub columns: Vec<usize>,
    pub predicate: Option<&'a str>,
}

/// A row that a proposed one conflicts with.
pub(super) struct Met {
    pub found: Found,
    /// The upsert's condition holds for it.
    pub is_updated: bool,
    pub assigned: Vec<(usize, Option<Datum>)>,
}

impl<'a> SqlWriter<'a> {
    /// The rows that each proposed one conflicts with, by its number. The server compares the keys, by its own
    /// collations.
    pub(super) async fn meet(
        &mut self,
        subject: Subject<'_>,
        write: &Write,
        target: &Target<'a>,
        insertion: &Insertion,
        keys: &[UniqueKey<'_>],
        proposed: &[Row],
    ) -> Listed<HashMap<usize, Vec<Met>>> {
        let (table, dialect) = (target.table, self.dialect);
        let at = self.touch(table, false, &[]);
        let mut met = HashMap::<_, Vec<_>>::new();
        let mut conflicting = Vec::new();
        for key in keys {
            let lists: Vec<_> = proposed.iter().filter_map(|row| known(row, &key.columns)).collect();
            conflicting.extend((!self.look_up(at, &key.columns, &lists, true).await?.is_empty()).then_some(key));
        }
        // Through a view, the statement's own names do not fit the table.
        let is_readable = write.action == Action::Upsert && !target.is_through_view();
        let assigned = self.assignments(subject, write, target, false);
        let storages = Storage::of_columns(self.dialect, target.table);
        let qualifier = if is_readable { insertion.qualifier.as_str() } else { "sandal_row" };
        self.touched_mut(at)?.derived.extend(derived(write, target));
        let touched = self.touched(at)?;
        let shape = touched.shape.clone();
        let (outputs, from) =
            (self.outputs(touched, qualifier), format!(" FROM {} AS {qualifier} WHERE ", touched.from));
        let tests = |row: &Row| {
            let test = |key: &&UniqueKey<'_>| {
                let equal = among(dialect, qualifier, &columns_at(table, &key.columns), &[known(row, &key.columns)?]);
                Some(format!("{equal} AND ({})", key.predicate.unwrap_or("1 = 1")))
            };
            conflicting.iter().filter_map(test).collect::<Vec<_>>().join(" OR ")
        };
        let candidates: Vec<_> = proposed
            .iter()
            .enumerate()
            .map(|(number, row)| (number, row, tests(row)))
            .filter(|(.., tests)| !tests.is_empty())
            .collect();
        for candidates in candidates.chunks(ROWS_AT_ONCE) {
            let (mut query, mut read) = (Query::new(dialect, subject.params), HashMap::new());
            query.sql(&insertion.with);
            for (branch, (number, row, tests)) in candidates.iter().enumerate() {
                let proposed = |name: &str| {
                    let at = position(table, name)?;
                    Some(row.expected(at)?.literal(dialect, table.columns.get(at)?))
                };
                let can_read = |sql: &Sql| {
                    is_readable
                        && sql.0.iter().all(|piece| !matches!(piece, Piece::Proposed(name) if proposed(name).is_none()))
                };
                let proposed = |name: &str| proposed(name).unwrap_or_else(|| "NULL".into());
                query.push(if branch > 0 { " UNION ALL SELECT " } else { "SELECT " }).push(&outputs);
                query.push(&format!(", {number}, "));
                match &insertion.conflict_filter {
                    filter if filter.is_empty() || !can_read(filter) => query.push("1"),
                    filter => query.push("CASE WHEN ").sql_with(filter, &proposed).push("\nTHEN 1 ELSE 0 END"),
                };
                let own: Vec<Assigned<'_>> =
                    assigned.iter().map(|(at, value)| (*at, value.filter(|sql| can_read(sql)))).collect();
                for (column, value) in own.iter().filter_map(|(at, value)| Some((table.columns.get(*at)?, value))) {
                    match value {
                        Some(value) => query.push(", ").value(value, column, &proposed),
                        None => query.push(", ").push(&Datum::Null.literal(dialect, column)),
                    };
                }
                query.push(&from).push(tests);
                read.insert(*number, own);
            }
            for mut found in self.list(&query, &shape, None).await? {
                let mut rest = std::mem::take(&mut found.rest).into_iter();
                let (Some(Datum::Int(number)), Some(is_updated)) = (rest.next(), rest.next()) else { continue };
                let Some((number, own)) = usize::try_from(number).ok().and_then(|number| read.get_key_value(&number))
                else {
                    continue;
                };
                let assigned = new_values(
                    &storages,
                    own,
                    rest.zip(own).filter(|(_, (_, sql))| sql.is_some()).map(|(value, _)| value).collect(),
                );
                met.entry(*number).or_default().push(Met { found, is_updated: is_updated == Datum::Int(1), assigned });
            }
        }
        Ok(met)
    }
}

/// The unique keys that an insert can conflict on, and whether it has others that a read cannot test.
pub(super) fn unique_keys<'a>(target: &Target<'a>, insertion: &Insertion) -> (Vec<UniqueKey<'a>>, bool) {
    let table = target.table;
    let indexes =
        table.indexes.iter().filter(|index| index.unique).map(|index| (&index.keys, index.predicate.as_deref()));
    let all = [(&table.primary_key, None)].into_iter().chain(indexes).filter(|(names, _)| !names.is_empty());
    let named: HashSet<_> = insertion.conflict_columns.iter().map(|name| target.position(name)).collect();
    let (mut keys, mut has_others) = (Vec::new(), false);
    for (names, predicate) in all {
        match positions(table, names) {
            Some(columns) if named.is_empty() || named == columns.iter().copied().map(Some).collect() => {
                keys.push(UniqueKey { columns, predicate });
            }
            Some(_) => {}
            None => has_others |= named.is_empty(),
        }
    }
    (keys, has_others)
}
