//! Builds the aggregate commands that count the documents that a write selects.

use bson::{Document, doc};
use rustc_hash::FxHashMap;

use super::{
    filters::{has_key, searches_by_distance},
    json, params,
};
use crate::{Action, DryRun, Match, Rows, Write, finding::Stop, rules::Report};

/// Each single-document statement repeats the other filters, to leave their documents out. Past this many repeats the
/// counts are an upper bound.
const MOST_REPEATS: usize = 1000;

/// The statements that share a collation, a hint and variables.
#[derive(Default)]
struct Group<'a> {
    many: Vec<&'a Document>,
    /// Each filter, with how many of its documents are deleted, and whether another is updated.
    single: Vec<(&'a Document, i64, bool)>,
}

pub(super) fn build(report: &mut Report<'_>, dry_run: &mut Vec<DryRun>) -> Result<(), Stop> {
    let plan = report.plan();
    let Some(table) = plan.writes.first().map(|write| write.table.name.clone()) else { return Ok(()) };
    let mut groups: Vec<(&Document, Group<'_>)> = Vec::new();
    let (mut group_positions, mut single_positions) = (FxHashMap::default(), FxHashMap::default());
    for Write { action, rows, .. } in &plan.writes {
        let Match { filter, single, options, .. } = match rows {
            Rows::Listed(_) => continue,
            Rows::Matched(found) if !searches_by_distance(&found.filter) => found,
            _ => return Ok(()),
        };
        let position = *group_positions.entry(options.to_string()).or_insert(groups.len());
        groups.extend((position == groups.len()).then(|| (options, Group::default())));
        let Some((_, group)) = groups.get_mut(position) else { continue };
        if !single {
            group.many.push(filter);
            continue;
        }
        let at = *single_positions
            .entry((position, json::write_all(std::slice::from_ref(filter), 0)?))
            .or_insert(group.single.len());
        group.single.extend((at == group.single.len()).then_some((filter, 0, false)));
        if let Some((_, deleted, is_updated)) = group.single.get_mut(at) {
            // A delete takes the document that an update before it changed.
            (*deleted, *is_updated) = if *action == Action::Delete { (*deleted + 1, false) } else { (*deleted, true) };
        }
    }
    let mut counts = Vec::new();
    for (options, Group { many, single }) in groups {
        let mut count = |filter: Document, limit: Option<i64>| {
            let stages = [
                Some(doc! { "$match": filter }),
                limit.map(|limit| doc! { "$limit": limit }),
                Some(doc! { "$count": "n" }),
            ];
            let mut command =
                doc! { "aggregate": &table, "pipeline": Vec::from_iter(stages.into_iter().flatten()), "cursor": {} };
            command.extend(options.clone());
            counts.push(command);
        };
        // A text search can stand under neither `$nor` nor, as a rule, `$or`.
        let (searches, many): (Vec<_>, Vec<_>) = many.into_iter().partition(|filter| has_key(filter, &["$text"]));
        searches.into_iter().for_each(|filter| count(filter.clone(), None));
        match *many {
            [] => {}
            [filter] => count(filter.clone(), None),
            _ => count(doc! { "$or": &many }, None),
        }
        let leaves_out = !many.is_empty() && many.len() * single.len() <= MOST_REPEATS;
        for (filter, deleted, is_updated) in single {
            let filter = if leaves_out {
                doc! { "$and": [filter, { "$nor": &many }] }
            } else {
                filter.clone()
            };
            count(filter, Some(deleted + i64::from(is_updated)));
        }
    }
    for count in &counts {
        let params = params::highest(count).map_or_else(Vec::new, |highest| (0..=highest.min(65_535)).collect());
        dry_run.push(DryRun { table: table.clone(), query: json::write_all(std::slice::from_ref(count), 0)?, params });
    }
    report.plan().counts = counts;
    Ok(())
}
