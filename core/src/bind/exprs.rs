//! Binds expressions, and tells the few ways to use a value that reveal little of it from all the others.

use super::{
    Binder, CallForm, CallUse, NodeId, Origin, Place, Presence, Problem, Step, Yield, columns::Value, queries::Setting,
};
use crate::{
    catalog::TableKind,
    parse::tree::{Call, Expr, ExprKind, Query},
    rules::filter::Comparison,
    text::{Run, deeper},
};

/// PostgreSQL's functions that give several rows, and so decide how many a select list gives.
const SET_RETURNING: &[&str] = &[
    "unnest",
    "generate_series",
    "generate_subscripts",
    "regexp_matches",
    "regexp_split_to_table",
    "string_to_table",
    "json_each",
    "json_each_text",
    "json_array_elements",
    "json_array_elements_text",
    "json_object_keys",
    "jsonb_each",
    "jsonb_each_text",
    "jsonb_array_elements",
    "jsonb_array_elements_text",
    "jsonb_object_keys",
    "jsonb_path_query",
    "json_populate_recordset",
    "jsonb_populate_recordset",
    "ts_parse",
    "ts_debug",
    "each",
    "skeys",
    "svals",
];

impl<'a> Binder<'_, 'a> {
    /// Binds an expression that decides which rows come.
    pub(super) fn condition(&mut self, expr: &'a Expr<'a>) {
        let node = self.expr(expr).node;
        self.influence(Step::Computed, &[node], &expr.run);
    }

    pub(super) fn expr(&mut self, expr: &'a Expr<'a>) -> Value<'a> {
        use ExprKind as E;
        match expr.kind {
            E::Null => NodeId::NULL.into(),
            E::Bool(_) | E::Number(_) | E::Text(_) | E::Param | E::Default | E::Words(_) => NodeId::CONSTANT.into(),
            E::Column(name) => self.column(name),
            E::Proposed(name) => self.proposed(name),
            _ => deeper(|| self.compound(expr)).into(),
        }
    }

    fn compound(&mut self, expr: &'a Expr<'a>) -> NodeId {
        use ExprKind as E;
        let run = &expr.run;
        match expr.kind {
            E::Star(name) => {
                let relations = self.relations_of_star(name);
                self.whole_rows(&relations, run)
            }
            E::Field(name) => {
                self.bound.calls.push(CallUse { name, form: CallForm::AfterValue });
                NodeId::CONSTANT
            }
            E::Call(call) => self.call(call, run),
            E::IsNull(_) | E::Operation("grouping", _) => self.over(Step::Counted, expr.parts(), run),
            E::Partition(keys) => {
                let keys: Vec<_> = keys.iter().map(|key| self.expr(key).node).collect();
                self.influence(Step::Grouped, &keys, run);
                self.step(Step::Counted, &keys, run)
            }
            E::Compare([left, right], Comparison::Equal | Comparison::NotEqual) | E::Same([left, right]) => {
                self.equality(left, right, run)
            }
            E::In([value, list @ ..]) if list.iter().all(is_given) => self.look_up(value, list, run),
            E::InArray([value, array]) if is_given(array) => self.look_up(value, std::slice::from_ref(array), run),
            E::In([value, list @ ..]) => {
                let value = self.expr(value).node;
                let tests: Vec<_> = list
                    .iter()
                    .map(|item| {
                        let item = self.expr(item).node;
                        self.step(Step::Equated, &[value, item], run)
                    })
                    .collect();
                self.step(Step::All, &tests, run)
            }
            E::Exists(query) => {
                let rows = self.query(query, Setting { is_existence_test: true, ..Setting::default() }).rows;
                self.step(Step::Reordered, &[rows], run)
            }
            E::Subquery(query) => self.scalar(query, run),
            E::InQuery(value, query) => self.in_query(value, query, run),
            E::Operation("match", [column, _]) => {
                let node = self.over(Step::Computed, expr.parts(), run);
                let row = self.searched_row(column);
                self.step(Step::Computed, &[node, row], run)
            }
            _ => self.over(Step::Computed, expr.parts(), run),
        }
    }

    /// A step over the values of some expressions.
    pub(super) fn over(&mut self, step: Step<'a>, parts: &'a [Expr<'a>], run: &Run) -> NodeId {
        let mut inputs = bumpalo::collections::Vec::new_in(self.arena);
        for part in parts {
            let node = self.expr(part).node;
            inputs.extend((!node.is_constant()).then_some(node));
        }
        self.step(step, &inputs, run)
    }

    fn call(&mut self, call: &'a Call<'a>, run: &Run) -> NodeId {
        self.note_call(call);
        if call.is_any(&["count", "grouping"]) {
            let counted = match call.arguments() {
                // `count(t.*)` asks only whether there is a row.
                [Expr { kind: ExprKind::Star(name), .. }] if !call.distinct => {
                    self.relations_of_star(name);
                    NodeId::CONSTANT
                }
                arguments => self.over(Step::Counted, arguments, run),
            };
            let others = self.over(Step::Computed, call.parts.get(call.argument_count..).unwrap_or(&[]), run);
            return self.step(Step::All, &[counted, others], run);
        }
        let node = self.over(Step::Computed, call.parts, run);
        if !node.is_constant() && SET_RETURNING.contains(&call.name.name) {
            self.influences.push(node);
        }
        node
    }

    fn note_call(&mut self, call: &'a Call<'a>) {
        let arity = (call.parts.len() == call.argument_count && call.argument_count > 0 || call.parts.is_empty())
            .then_some(call.argument_count);
        // `(1).abs` has an argument that the tree does not show.
        let is_written = self.tokens.kind(call.name.run.end) == crate::text::Kind::Open;
        self.bound
            .calls
            .push(CallUse { name: &call.name, form: CallForm::Plain(if is_written { arity } else { None }) });
    }

    fn equality(&mut self, left: &'a Expr<'a>, right: &'a Expr<'a>, run: &Run) -> NodeId {
        match (left.kind, right.kind) {
            _ if is_given(right) => self.look_up(left, std::slice::from_ref(right), run),
            _ if is_given(left) => self.look_up(right, std::slice::from_ref(left), run),
            (ExprKind::Row(left), ExprKind::Row(right)) if left.len() == right.len() => {
                let tests: Vec<_> =
                    left.iter().zip(right).map(|(left, right)| deeper(|| self.equality(left, right, run))).collect();
                self.step(Step::All, &tests, run)
            }
            _ => {
                let sides = [self.expr(left).node, self.expr(right).node];
                self.guess_correlation(left, right);
                self.step(Step::Equated, &sides, run)
            }
        }
    }

    /// In a subquery of a write, `users.id = user_id` qualifies the inner column precisely because the other is the
    /// outer one. Only a catalog can say for sure.
    fn guess_correlation(&mut self, left: &Expr<'_>, right: &Expr<'_>) {
        let (ExprKind::Column(a), ExprKind::Column(b), true) = (left.kind, right.kind, self.is_write) else { return };
        let is_shaped = a.qualifier.is_some() != b.qualifier.is_some() && !self.quirks.same(a.name, b.name);
        let open = if is_shaped && self.relation_count() == 1 { self.open_sources() } else { 0 };
        if let [.., first, second] = self.bound.references.as_mut_slice()
            && first.reads | second.reads == 0
            && first.origin.and(second.origin).is_none()
        {
            first.reads = open;
            self.reads |= open;
        }
    }

    /// Tests a value for equality with literals.
    fn look_up(&mut self, subject: &'a Expr<'a>, values: &'a [Expr<'a>], run: &Run) -> NodeId {
        let folded = folding(subject);
        folded.iter().for_each(|(call, _)| self.note_call(call));
        let value = self.expr(folded.map_or(subject, |(_, inner)| inner));
        self.over(Step::Computed, values, run);
        if let Some(origin) = value.origin.filter(|_| self.quirks.compares_enum_labels_strictly && folded.is_none()) {
            // An array's text is no label.
            let is_label = |value: &&Expr<'_>| !matches!(value.kind, ExprKind::Text(text) if text.starts_with('{'));
            values.iter().filter(is_label).for_each(|value| self.check_label(origin, value));
        }
        self.step(Step::LookedUp { values, is_folded: folded.is_some() }, &[value.node], run)
    }

    pub(super) fn check_label(&mut self, origin: Origin<'a>, value: &Expr<'_>) {
        let labels = &origin.column.labels;
        let is_scalar = !origin.column.type_name.ends_with("[]") && !origin.column.type_name.starts_with("set(");
        if let ExprKind::Text(text) = value.kind
            && is_scalar
            && !labels.is_empty()
            && !labels.iter().any(|label| self.quirks.same(label, text))
        {
            self.bound.problems.push(Problem::UnknownLabel(origin, value.run.clone()));
        }
    }

    /// A subquery whose outputs are used by their positions.
    pub(super) fn positional(&mut self, query: &'a Query<'a>) -> Yield<'a> {
        let mark = self.influences.len();
        let result = self.query(query, Setting::default());
        self.influences.push(result.rows);
        self.need_all(result.outputs, &query.run);
        Yield { rows: self.rows_since(mark, &query.run), ..result }
    }

    fn scalar(&mut self, query: &'a Query<'a>, run: &Run) -> NodeId {
        let result = self.positional(query);
        let Yield { outputs, rows } = self.reorderable(query, Place::Value, result);
        let nodes = self.list(outputs.iter().map(|output| output.node));
        let value = if let [only] = nodes { *only } else { self.step(Step::Computed, nodes, run) };
        self.step(Step::Given, &[value, rows], run)
    }

    fn in_query(&mut self, value: &'a Expr<'a>, query: &'a Query<'a>, run: &Run) -> NodeId {
        let values = if let ExprKind::Row(values) = value.kind { values } else { std::slice::from_ref(value) };
        let values: Vec<_> = values.iter().map(|value| self.expr(value).node).collect();
        let Yield { outputs, rows } = self.positional(query);
        let mut tests = vec![rows];
        if outputs.len() == values.len() && outputs.iter().all(|output| output.presence == Presence::Shown) {
            tests.extend(
                values.iter().zip(outputs).map(|(value, output)| self.step(Step::Equated, &[*value, output.node], run)),
            );
        } else {
            let all = self.list(values.into_iter().chain(outputs.iter().map(|output| output.node)));
            tests.push(self.step(Step::Computed, all, run));
        }
        self.step(Step::All, &tests, run)
    }

    /// SQLite's `title MATCH 'body: a'` can search the other columns of a full-text table.
    fn searched_row(&mut self, column: &Expr<'_>) -> NodeId {
        let ExprKind::Column(name) = column.kind else { return NodeId::CONSTANT };
        let reference = self.bound.references.iter().rfind(|reference| std::ptr::addr_eq(reference.name, name));
        let tables = match reference.map(|reference| (reference.origin, reference.relation)) {
            Some((Some(origin), _)) => vec![origin.table],
            Some((None, Some(relation))) if relation.table().is_some() => relation.table().into_iter().collect(),
            _ => self.bound.tables.clone(),
        };
        let may_be_virtual =
            tables.into_iter().filter(|table| table.entry.is_none_or(|entry| entry.kind != TableKind::Table));
        let rows: Vec<_> = may_be_virtual.map(|table| self.leaf(Step::Row(table), &column.run)).collect();
        self.can_afford(rows.len());
        self.step(Step::Computed, &rows, &column.run)
    }
}

/// The call and its argument, if an expression is `lower(…)` or `upper(…)`.
fn folding<'a>(expr: &'a Expr<'a>) -> Option<(&'a Call<'a>, &'a Expr<'a>)> {
    match expr.kind {
        ExprKind::Call(call @ Call { parts: [inner], .. }) if call.is_any(&["lower", "upper"]) => Some((call, inner)),
        _ => None,
    }
}

/// Whether the caller spells a value out: a literal or parameter, perhaps cast or folded.
fn is_given<'a>(expr: &'a Expr<'a>) -> bool {
    let inner = folding(expr).map_or(expr, |(_, inner)| inner);
    match inner.kind {
        ExprKind::Cast(value, _) => value.is_literal(),
        ExprKind::Words(_) => true,
        _ => inner.is_literal(),
    }
}
