//! The order of rows. An engine may group by sorting, and its rows then tell which masked value is the smaller.

use rustc_hash::FxHashSet;

use super::{Judge, Label, flow::label_of};
use crate::{
    Dialect, Finding, Rule, Show,
    bind::{Node, NodeId, Phases, Step},
    builtins::{builtin, fold},
    parse::tree::{Call, Expr, ExprKind},
    text::{Kind, deeper},
};

/// The aggregates and window functions that give the same for rows in any order, and those that start like these.
const IGNORE_ORDER: &[&str] = &[
    "count",
    "sum",
    "total",
    "avg",
    "min",
    "max",
    "median",
    "mode",
    "every",
    "bool_",
    "bit_",
    "std",
    "var",
    "corr",
    "covar_",
    "regr_",
    "percent",
    "rank",
    "dense_rank",
    "cume_dist",
    "range_",
    "grouping",
];

/// A query whose rows must be put in an order that tells nothing.
pub(crate) struct Reordering {
    /// Its position among the statement's reorderable queries.
    pub query: usize,
    /// For each output that is present, how it can help to decide the order.
    pub outputs: Vec<SortKey>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SortKey {
    Open,
    /// Its values all look alike.
    Hidden,
    /// It tells rows apart, and they must not be sorted by it.
    Telling,
}

impl<'a> Judge<'_, 'a, '_> {
    pub(super) fn callers_order(&mut self, labels: &[Label]) {
        self.index_hints();
        let follows = self.follows_masks(labels);
        for (position, reorderable) in self.bound.reorderable.iter().enumerate() {
            let key = |node| match label_of(labels, node) {
                Label::Open | Label::Null => SortKey::Open,
                Label::Masked(masking) if masking.mask.show == Show::Hidden => SortKey::Hidden,
                Label::Masked(_) | Label::Closed(_) => SortKey::Telling,
            };
            if follows.at(reorderable.result.rows) {
                let present = reorderable.result.outputs.iter().filter(|output| output.is_present());
                let outputs = present.map(|output| key(output.node)).collect();
                self.judged.reorderings.push(Reordering { query: position, outputs });
            }
        }
        // PostgreSQL sorts the rows for `count(DISTINCT email)`, and gives them to the other aggregates in that order.
        let sorts = |node: &&Node<'_>| {
            self.rules.dialect == Dialect::Postgres
                && matches!(node.step, Step::Counted)
                && node.inputs.iter().any(|input| matches!(label_of(labels, *input), Label::Masked(_)))
        };
        let counts: FxHashSet<_> = self.bound.lineage.iter().filter(sorts).map(|node| node.run.start).collect();
        for phases in &self.bound.phases {
            let Some(call) = self.telling_call(phases, &follows, &counts) else { continue };
            let message = format!("`{}` would take its rows in the order of masked values", call.name.name);
            let finding = Finding::worded(Rule::MaskedUse, message, self.tokens.place(&call.name.run));
            let hint = "group or count by the masked column in a subquery, and call the function outside it";
            self.report.refuse(finding.hinting(hint));
        }
    }

    /// A definition is the operator's, and so is not refused. Whoever reads it has its rows reordered.
    pub(super) fn stored_order(&mut self, labels: &[Label]) {
        let follows = self.follows_masks(labels);
        self.judged.follows_mask = self.bound.results.iter().any(|(_, result)| follows.at(result.rows));
    }

    fn follows_masks(&self, labels: &[Label]) -> Follows {
        let mut follows = Follows(vec![false; NodeId::FIRST]);
        for node in &self.bound.lineage {
            let is_masked = |input: &NodeId| matches!(label_of(labels, *input), Label::Masked(_));
            follows.0.push(match node.step {
                Step::Table(table) => self.protection(table).follows_mask,
                Step::Reordered => false,
                Step::Grouped if node.inputs.iter().any(is_masked) => true,
                _ => follows.any(node.inputs),
            });
        }
        follows
    }

    /// A call of a SELECT's whose value depends on an order that the SELECT itself cannot change. `counts` holds
    /// the first token of each count of a masked column that could sort its rows.
    fn telling_call(&self, phases: &Phases<'a>, follows: &Follows, counts: &FxHashSet<usize>) -> Option<&'a Call<'a>> {
        let (select, tokens) = (phases.select, self.tokens);
        let (in_source, in_groups) = (follows.any(phases.source), follows.any(phases.groups));
        if !in_source && !in_groups && !follows.any(phases.windows) && counts.is_empty() {
            return None;
        }
        let mut calls = Vec::new();
        let exprs = select.items.iter().map(|item| &item.value).chain(&select.having).chain(select.distinct_on);
        exprs.chain(phases.order.iter().copied()).for_each(|expr| calls_in(expr, &mut calls));
        // A window that is partitioned by a masked column leaves its rows in that order for the next window.
        let partition = |call: &&Call<'_>| {
            let keys = call.parts.iter().find(|part| matches!(part.kind, ExprKind::Partition(_)))?;
            let texts: Vec<_> = keys.parts().iter().map(|key| tokens.slice(key.run.clone())).collect();
            (!texts.is_empty()).then_some(texts)
        };
        let mut partitions = calls.iter().filter(|call| call.is_window).map(partition);
        let first = partitions.next().flatten();
        let has_other_window = follows.any(phases.windows) && partitions.any(|other| other.is_none() || other != first);
        let has_frame_of_rows = select
            .run
            .clone()
            .any(|at| tokens.is(at, "rows") && !tokens.is_any(at + 1, &["only", "with", "fetch", "from"]));
        // A total takes in its groups one after another. `WITH ROLLUP` lies just past the run.
        let has_totals =
            (select.run.start..select.run.end + 2).any(|at| tokens.is_any(at, &["rollup", "cube", "sets"]));
        let in_aggregates = in_source
            || in_groups && has_totals
            || calls.iter().any(|call| call.distinct && counts.contains(&call.name.run.start));
        calls.into_iter().find(|call| {
            let (name, dialect) = (fold(self.rules.dialect, call.name.name), self.rules.dialect);
            let ignores_order = IGNORE_ORDER.iter().any(|start| name.starts_with(start));
            match call.is_window {
                true => (in_source || in_groups || has_other_window) && (!ignores_order || has_frame_of_rows),
                false => {
                    in_aggregates && !ignores_order && builtin(dialect, &name).is_some_and(|known| known.aggregate)
                }
            }
        })
    }

    /// `FORCE INDEX (i)` and `INDEXED BY i` sort by the keys of that index.
    fn index_hints(&mut self) {
        let tokens = self.tokens;
        for table in &self.bound.tables {
            let Some(entry) = table.entry else { continue };
            let hints = table.name().run.end..table.written.run.end;
            let lists = tokens.level(hints.clone()).filter(|at| tokens.is_any(*at, &["force", "use", "indexed"]));
            let names = lists.flat_map(|at| match (at..hints.end).find(|at| tokens.kind(*at) == Kind::Open) {
                Some(open) => tokens.inside(open),
                None => at + 2..at + 3,
            });
            let names: Vec<_> = names.map(|at| crate::text::unquote(tokens.word(at)).to_lowercase()).collect();
            // MySQL takes the start of a name for the name.
            let hinted = entry
                .indexes
                .iter()
                .filter(|index| names.iter().any(|name| index.name.to_lowercase().starts_with(name)));
            let label = |key: &String| self.protection(table).label(Some(entry), table.name().name, key);
            let (rule, column) = match hinted.flat_map(|index| &index.keys).map(label).find(|label| !label.is_open()) {
                Some(Label::Masked(masking)) => (Rule::MaskedUse, masking.column.clone()),
                Some(Label::Closed(closure)) => (closure.rule, closure.column.clone()),
                _ => continue,
            };
            if !self.rules.is_trusted {
                let finding = Finding::new(rule, &column, tokens.place(&hints));
                self.report.refuse(finding.hinting("leave out the hint: that index would sort the rows by the column"));
            }
        }
    }
}

/// For each node of the lineage, whether the rows that it decides can come in the order of masked values.
struct Follows(Vec<bool>);

impl Follows {
    fn at(&self, node: NodeId) -> bool {
        self.0.get(node.0) == Some(&true)
    }

    fn any(&self, nodes: &[NodeId]) -> bool {
        nodes.iter().any(|node| self.at(*node))
    }
}

fn calls_in<'a>(expr: &'a Expr<'a>, calls: &mut Vec<&'a Call<'a>>) {
    if let ExprKind::Call(call) = expr.kind {
        calls.push(call);
    }
    expr.parts().iter().for_each(|part| deeper(|| calls_in(part, calls)));
}
