//! Selects the rows of one table in a MySQL multi-table UPDATE or DELETE.
//!
//! The target moves to the outer query, and a table of one row takes its place in the join. Every condition then reads
//! the outer row, and outer joins keep their meaning.

use super::{
    render::{Piece, pieces},
    tokens::{Kind, Run, Tokens},
    tree::{Join, Source},
    writes::Pending,
};

const JOIN_WORDS: &[&str] = &["join", "inner", "cross", "left", "right", "natural", "straight_join", "on", "using"];

pub(super) fn from_clause(write: &Pending<'_>, tokens: &Tokens<'_>) -> Option<Vec<Piece>> {
    let clauses = &write.change.clauses;
    let tables = &clauses.target;
    let target = table_run(tokens, write.table.at, tables.end);
    let mut edits = vec![(target.clone(), "(SELECT 1 AS sandal_present) AS sandal_row".to_owned())];
    for source in &write.change.from {
        spell_out_using(source, write, tokens, &mut edits)?;
    }
    edits.sort_by_key(|(run, _)| run.start);

    let mut from = Vec::from(pieces![&target, " WHERE EXISTS (SELECT 1 FROM "]);
    let mut copied = tables.start;
    for (run, text) in edits {
        from.extend(pieces![&(copied..run.start), format!(" {text} ")]);
        copied = run.end;
    }
    from.extend(pieces![&(copied..tables.end), " WHERE sandal_row.sandal_present = 1"]);
    from.extend(pieces![" AND (", &clauses.filter, ")"].into_iter().filter(|_| !clauses.filter.is_empty()));
    from.push(")".into());
    Some(from)
}

/// A table with its alias and hints.
fn table_run(tokens: &Tokens<'_>, offset: usize, end: usize) -> Run {
    let start = tokens.at_offset(offset);
    let continues = |at: &usize| {
        *at == start
            || tokens.kind(*at) != Kind::Comma && (!tokens.is_any(*at, JOIN_WORDS) || tokens.follows(*at, &["for"]))
    };
    start..tokens.level(start..end).take_while(continues).last().map_or(end, |last| tokens.after(last))
}

/// The stand-in has none of the target's columns, so USING becomes ON. Says whether `source` holds the target, and
/// gives up where nobody can tell which table a shared column is from.
fn spell_out_using(
    source: &Source<'_>,
    write: &Pending<'_>,
    tokens: &Tokens<'_>,
    edits: &mut Vec<(Run, String)>,
) -> Option<bool> {
    let Join { left, right, using, natural, .. } = match source {
        Source::Join(join) => &**join,
        Source::Table { name, .. } => return Some(name.at == write.table.at),
        Source::Query { .. } | Source::Function { .. } => return Some(false),
    };
    let holds_target = spell_out_using(left, write, tokens, edits)? | spell_out_using(right, write, tokens, edits)?;
    if !holds_target || using.is_empty() && !natural {
        return Some(holds_target);
    }
    let (Source::Table { name: a, alias: left, .. }, Source::Table { name: b, alias: right, .. }, false) =
        (left, right, natural)
    else {
        return None;
    };
    let quote = |name| tokens.dialect.quote(name);
    let (left, right) = (quote(left.name.unwrap_or(a.name)), quote(right.name.unwrap_or(b.name)));
    let equalities: Vec<_> = using.iter().map(|column| format!("{left}.{0} = {right}.{0}", quote(column))).collect();
    let keyword = table_run(tokens, b.at, write.change.clauses.target.end).end;
    edits.push((keyword..tokens.after(keyword + 1), format!("ON {}", equalities.join(" AND "))));
    tokens.is(keyword, "using").then_some(true)
}
