//! Denied and masked columns: follows each from its table to wherever it is used.

use std::sync::Arc;

use super::{Closure, Judge, Label, TypeClass, protection::Masking};
use crate::{
    Dialect, Finding, Mask, Masked, Output, Rule, Span,
    bind::{Node, NodeId, Presence, Step, Yield},
    parse::{
        Purpose,
        tree::{Expr, ExprKind},
    },
    text::{Kind, unquote},
};

/// Whether a forbidden use is refused where it stands, or closes whatever comes of it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Misuse {
    IsRefused,
    ClosesResult,
}

impl<'a> Judge<'_, 'a, '_> {
    pub(super) fn callers_flow(&mut self) {
        if !self.rules.policy.access.masks.is_empty() {
            self.masks_as_values();
        }
        if self.judged.protections.iter().all(|protection| protection.is_plain()) {
            return;
        }
        let labels = self.labels(if self.rules.is_trusted { Misuse::ClosesResult } else { Misuse::IsRefused });
        for (purpose, result) in &self.bound.results {
            self.result(*purpose, result, &labels);
        }
        self.callers_order(&labels);
        let top = self.bound.results.iter().flat_map(|(_, result)| result.outputs);
        let left_out = top
            .filter(|output| !output.is_present())
            .map(|output| output.node)
            .chain(self.bound.left_out.iter().copied());
        for node in left_out {
            if let Label::Closed(closure) = label_of(&labels, node) {
                let table = closure.column.rsplit_once('.').map_or(closure.column.as_str(), |(table, _)| table);
                self.report.fact(Rule::ColumnsLeftOut, table, closure.span);
            }
        }
        // MySQL reads the rows that a key finds while it plans, and prints their values in the plan.
        let is_planned = self.statement.explain.is_some() && self.rules.dialect == Dialect::Mysql;
        let compared =
            self.bound.lineage.iter().filter(|node| {
                matches!(node.step, Step::Equated | Step::LookedUp { .. } | Step::Counted | Step::Grouped)
            });
        let mut inputs = compared.flat_map(|node| node.inputs).map(|input| label_of(&labels, *input));
        if is_planned && let Some(Label::Masked(masking)) = inputs.find(|label| matches!(label, Label::Masked(_))) {
            let hint = "its plan can quote the value: explain the query without that column";
            self.report.refuse(Finding::new(Rule::MaskedUse, &masking.column, None).hinting(hint));
        }
    }

    pub(super) fn stored_flow(&mut self) {
        let labels = self.labels(Misuse::ClosesResult);
        self.stored_order(&labels);
        for (_, result) in &self.bound.results {
            self.judged.rows = std::mem::take(&mut self.judged.rows).and(label_of(&labels, result.rows).clone());
            self.judged.outputs = result.outputs.iter().map(|output| label_of(&labels, output.node).clone()).collect();
        }
    }

    /// Refuses what is closed among a statement's outputs, and names the masked ones in the plan.
    fn result(&mut self, purpose: Purpose, result: &Yield<'a>, labels: &[Label]) {
        let mut is_placed = true;
        for (position, output) in result.outputs.iter().filter(|output| output.is_present()).enumerate() {
            is_placed &= output.presence == Presence::Shown;
            match label_of(labels, output.node) {
                Label::Open | Label::Null => {}
                Label::Closed(closure) => self.refuse(closure),
                Label::Masked(_) if purpose == Purpose::Returned && self.statement.explain.is_some() => {}
                Label::Masked(masking) if purpose == Purpose::Returned && is_placed => {
                    self.report.plan().masks.push(Masked { output: Output::Column(position), mask: masking.mask });
                }
                Label::Masked(masking) => {
                    let hint = match purpose {
                        Purpose::Returned => "put it before any `*` over a function or a catalog",
                        Purpose::Stored | Purpose::Defines => "leave it out of the definition",
                    };
                    self.report.refuse(Finding::new(Rule::MaskedUse, &masking.column, None).hinting(hint));
                }
            }
        }
        if let (Some(plan), Purpose::Returned) = (&mut self.report.plan, purpose)
            && is_placed
            && !plan.masks.is_empty()
        {
            plan.width = Some(result.outputs.iter().filter(|output| output.is_present()).count());
        }
    }

    /// The label of each node of the lineage.
    fn labels(&mut self, misuse: Misuse) -> Vec<Label> {
        let mut labels = Vec::with_capacity(self.bound.lineage.len() + NodeId::FIRST);
        labels.extend([Label::Open, Label::Null]);
        for node in &self.bound.lineage {
            let is_open =
                !node.inputs.is_empty() && node.inputs.iter().all(|input| label_of(&labels, *input).is_open());
            let label = match (if is_open { Ok(Label::Open) } else { self.label(node, &labels) }, misuse) {
                (Ok(label), _) => label,
                (Err(closure), Misuse::ClosesResult) => Label::Closed(closure),
                // A closed table has its own finding.
                (Err(_), Misuse::IsRefused) if matches!(node.step, Step::Table(_)) => Label::Open,
                (Err(closure), Misuse::IsRefused) => {
                    self.refuse(&closure);
                    Label::Open
                }
            };
            labels.push(label);
        }
        labels
    }

    /// The label of a node's value, or why the node is a forbidden use.
    fn label(&mut self, node: &Node<'a>, labels: &[Label]) -> Result<Label, Arc<Closure>> {
        let span = self.tokens.place(&node.run);
        let placed = |closure: &Closure| Arc::new(Closure { span, ..closure.clone() });
        let inputs = || node.inputs.iter().map(|input| label_of(labels, *input));
        let closed = inputs().find_map(|label| if let Label::Closed(closure) = label { Some(closure) } else { None });
        let masked = inputs().find_map(|label| if let Label::Masked(masking) = label { Some(masking) } else { None });
        let all_alike = |masking: &Masking, but_null: bool| {
            inputs().all(|label| match label {
                Label::Masked(other) => other.mask == masking.mask && other.is_sure,
                Label::Null => but_null,
                Label::Open | Label::Closed(_) => false,
            })
        };
        match (node.step, closed, masked) {
            (Step::Table(table), ..) => match self.protection(table).refusal {
                Some(super::Refusal::Denied(rule)) => {
                    Err(Arc::new(Closure { rule, column: table.name().name.to_owned(), span }))
                }
                _ => Ok(Label::Open),
            },
            (Step::Row(table), ..) => Ok(self.protection(table).row(table.entry, table.name().name, span)),
            (Step::Column { table, name, is_named }, ..) => {
                match self.protection(table).label(table.entry, table.name().name, name) {
                    Label::Closed(closure) if is_named => Err(placed(&closure)),
                    Label::Closed(closure) => Ok(Label::Closed(placed(&closure))),
                    label => Ok(label),
                }
            }
            (Step::Either | Step::Alike, Some(closure), _) => Ok(Label::Closed(closure.clone())),
            (Step::Named, Some(closure), _) if closure.rule != Rule::ExposesColumn => Err(placed(closure)),
            (Step::Named, Some(closure), _) => Err(closure.clone()),
            (_, Some(closure), _) => Err(exposing(closure)),
            (_, None, None) | (Step::Counted | Step::Grouped | Step::Exposed, ..) => Ok(Label::Open),
            (Step::Named | Step::Given, _, Some(masking)) => Ok(Label::Masked(masking.clone())),
            (Step::Either | Step::Alike, _, Some(masking)) if all_alike(masking, true) => {
                Ok(Label::Masked(masking.clone()))
            }
            (Step::Either, _, Some(masking)) => {
                let unsure = Label::Masked(Arc::new(Masking { is_sure: false, ..Masking::clone(masking) }));
                Ok(inputs().cloned().fold(unsure, Label::and))
            }
            (Step::Equated, _, Some(masking)) if all_alike(masking, false) => Ok(Label::Open),
            (Step::Stored, ..) if inputs().next().zip(inputs().nth(1)).is_some_and(stays_masked) => Ok(Label::Open),
            (Step::LookedUp { values, is_folded }, _, Some(masking))
                if values.iter().all(|value| self.can_look_up(masking, value, is_folded)) =>
            {
                Ok(Label::Open)
            }
            (_, _, Some(masking)) => {
                Err(Arc::new(Closure { rule: Rule::MaskedUse, column: masking.column.clone(), span }))
            }
        }
    }

    /// Whether a masked column may be compared with a literal. One of another type could make the engine convert it.
    fn can_look_up(&mut self, masking: &Masking, value: &Expr<'_>, is_folded: bool) -> bool {
        use TypeClass::{Bytes, Integer, Number, Text, Time, Untyped};
        let (dialect, is_number) = (self.rules.dialect, matches!(masking.class, Some(Integer | Number)));
        let fits = |classes: &[TypeClass]| masking.class.is_none_or(|class| classes.contains(&class));
        match value.kind {
            ExprKind::Null => true,
            _ if !masking.mask.lookup || is_folded && !fits(&[Text, Untyped]) => false,
            ExprKind::Call(call) => {
                fits(&[Text, Untyped]) && call.parts.iter().all(|inner| self.can_look_up(masking, inner, true))
            }
            ExprKind::Text(_) => true,
            ExprKind::Number(_) => fits(&[Integer, Number, Untyped]),
            ExprKind::Param => {
                if !is_number && dialect == Dialect::Mysql {
                    self.report.plan().text_parameters.push(self.tokens.get(value.run.start).link as usize);
                }
                true
            }
            ExprKind::Cast(_, name) => {
                let is_array = self.tokens.word(value.run.end.wrapping_sub(1)) == "]";
                let class = TypeClass::of_name(dialect, if is_array { name.trim_end_matches("[]") } else { name });
                class != Number && fits(&[class])
            }
            ExprKind::Words(_) if self.tokens.is_any(value.run.start, &["date", "time", "timestamp"]) => fits(&[Time]),
            ExprKind::Words(_) => {
                self.tokens.kind(value.run.end.wrapping_sub(1)) == Kind::Text && fits(&[Text, Bytes, Untyped])
            }
            _ => false,
        }
    }

    fn refuse(&mut self, closure: &Closure) {
        let finding = Finding::new(closure.rule, &closure.column, closure.span);
        let is_searchable =
            closure.rule == Rule::MaskedUse && self.rules.policy.access.masks.values().any(|mask| mask.lookup);
        let hint = || {
            format!(
                "{}; where its mask has `lookup`, it can also equal a literal or parameter of its own type",
                finding.hint
            )
        };
        self.report.refuse(if is_searchable { finding.clone().hinting(hint()) } else { finding });
    }

    /// What a mask shows is never the value, so a filter on it would mislead and a write of it would lose data.
    fn masks_as_values(&mut self) {
        let tokens = self.tokens;
        let is_string = |at: &usize| {
            tokens.kind(*at) == Kind::Text || tokens.kind(*at) == Kind::Quoted && self.rules.dialect == Dialect::Sqlite
        };
        let is_mask = |at: &usize| {
            let word = tokens.word(*at);
            let content = word.split('$').nth(2).filter(|_| word.starts_with('$'));
            Mask::resembles(content.unwrap_or(&unquote(word.trim_start_matches(['E', 'e', 'N', 'n']))))
        };
        if let Some(at) = tokens.statement().filter(is_string).find(is_mask) {
            let span: Span = tokens.span(at..at + 1);
            let finding = Finding::worded(Rule::MaskedUse, "takes a mask for a value".to_owned(), Some(span));
            self.report.refuse(finding.hinting(
                "a mask is not what the column holds: find the row by its key, and leave the column as it is",
            ));
        }
    }
}

pub(super) fn label_of(labels: &[Label], node: NodeId) -> &Label {
    labels.get(node.0).unwrap_or(&Label::Open)
}

/// Any open value may be written to a masked column, and a masked one only where it has the same mask.
fn stays_masked((value, column): (&Label, &Label)) -> bool {
    match (value, column) {
        (Label::Masked(value), Label::Masked(column)) => value.mask == column.mask && column.is_sure,
        _ => value.is_open(),
    }
}

/// A column that is used although the query never names it came in with a whole row.
fn exposing(closure: &Arc<Closure>) -> Arc<Closure> {
    if closure.rule == Rule::DeniedColumn {
        Arc::new(Closure { rule: Rule::ExposesColumn, ..Closure::clone(closure) })
    } else {
        closure.clone()
    }
}
