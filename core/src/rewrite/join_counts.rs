//! Finds the rows that one table of a MySQL multi-table UPDATE or DELETE is joined with.
//!
//! The target moves to the outer query, and a table of one row takes its place in the join. Every condition then reads
//! the outer row, and outer joins keep their meaning.

use super::reads::{Part, Reads, parts};
use crate::{
    bind::TableUse,
    parse::tree::{Change, FromItem, Join},
    text::{Run, deeper},
};

/// What follows the select list of that subquery.
pub(super) fn joined(
    reads: &Reads<'_, '_>,
    change: &Change<'_>,
    target: &TableUse<'_>,
    filter: Vec<Part>,
) -> Option<Vec<Part>> {
    let mut stand_ins = vec![(target.written.run.clone(), "(SELECT 1 AS sandal_present) AS sandal_row".to_owned())];
    for item in change.from {
        spell_out_using(reads, item, target, &mut stand_ins)?;
    }
    stand_ins.sort_by_key(|(run, _)| run.start);

    let (mut joined, mut copied) = (parts![" FROM "], change.clauses.target.start);
    for (run, text) in stand_ins {
        joined.extend(parts![&(copied..run.start), format!(" {text} ")]);
        copied = run.end;
    }
    joined.extend(parts![&(copied..change.clauses.target.end), " WHERE sandal_row.sandal_present = 1"]);
    if !filter.is_empty() {
        joined.extend([parts![" AND ("], filter, parts![")"]].concat());
    }
    Some(joined)
}

/// The stand-in has none of the target's columns, so USING becomes ON. Says whether `item` holds the target, and
/// gives up where nobody can tell which table a shared column is from.
fn spell_out_using(
    reads: &Reads<'_, '_>,
    item: &FromItem<'_>,
    target: &TableUse<'_>,
    stand_ins: &mut Vec<(Run, String)>,
) -> Option<bool> {
    let Join { left, right, using, natural, .. } = match item {
        FromItem::Join(join) => join,
        FromItem::Table(table) => return Some(table.run == target.written.run),
        FromItem::Query { .. } | FromItem::Function { .. } => return Some(false),
    };
    let holds_target = deeper(|| {
        Some(spell_out_using(reads, left, target, stand_ins)? | spell_out_using(reads, right, target, stand_ins)?)
    })?;
    if !holds_target || using.is_empty() && !natural {
        return Some(holds_target);
    }
    let (FromItem::Table(left), FromItem::Table(right), false) = (left, right, natural) else { return None };
    let (tokens, keyword) = (reads.rewriter.subject.tokens, right.run.end);
    let [left, right] = [left, right].map(|table| reads.rewriter.quote(table.alias.name.unwrap_or(table.name.name)));
    let equalities: Vec<_> =
        using.iter().map(|column| format!("{left}.{0} = {right}.{0}", reads.rewriter.quote(column))).collect();
    stand_ins.push((keyword..tokens.after(keyword + 1), format!("ON {}", equalities.join(" AND "))));
    tokens.is(keyword, "using").then_some(true)
}
