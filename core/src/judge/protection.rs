//! What the policy closes or masks in one table.

use std::sync::Arc;

use super::TypeClass;
use crate::{
    Mask, Rule, Span, TableName,
    catalog::{Column, Table},
    rules::{Rules, access::glob},
};

/// What becomes of masks for one caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Masks {
    /// A connection masks the results.
    Applied,
    /// Nothing can, so the columns are denied.
    Denied,
    /// A person may see the values.
    Lifted,
}

/// How far a value may be seen.
#[derive(Clone, Debug, Default)]
pub(crate) enum Label {
    #[default]
    Open,
    /// The constant NULL, which is the same under any mask.
    Null,
    Masked(Arc<Masking>),
    Closed(Arc<Closure>),
}

#[derive(Clone, Debug)]
pub(crate) struct Masking {
    pub mask: Mask,
    /// As `table.column`.
    pub column: String,
    /// Unset if the catalog lacks the column.
    pub class: Option<TypeClass>,
    /// The value is masked whatever the engine takes its name for.
    pub is_sure: bool,
}

/// Why a value is closed: the finding that its use will bring.
#[derive(Clone, Debug)]
pub(crate) struct Closure {
    pub rule: Rule,
    pub column: String,
    pub span: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Denied(Rule),
    /// It, or something behind it, is not on a list of open tables. A view that is on one may still show it.
    Unlisted(Rule),
    /// It is a view whose definition cannot be judged.
    Opaque,
}

#[derive(Debug, Default)]
pub(crate) struct Protection {
    pub refusal: Option<Refusal>,
    /// By position, for the columns that the catalog has. Empty if all are open.
    pub columns: Vec<Label>,
    /// The patterns of its columns' rules, for any other name. No mask means a denial.
    pub patterns: Vec<(String, Option<Mask>)>,
    /// A harmful call in a view's definition.
    pub danger: Option<(Rule, String)>,
    /// The tables whose catalog entries this depends on.
    pub behind: Vec<TableName>,
    /// The tables whose foreign keys this depends on, and nothing else of them.
    pub key_parents: Vec<TableName>,
    /// It is a view whose rows come in the order of masked values.
    pub follows_mask: bool,
}

impl Label {
    pub fn closed(rule: Rule, column: String, span: Option<Span>) -> Self {
        Self::Closed(Arc::new(Closure { rule, column, span }))
    }

    pub fn is_open(&self) -> bool {
        matches!(self, Self::Open | Self::Null)
    }

    /// The same for a column of another table, whose name alone a finding then gives.
    pub fn as_column(&self, name: String) -> Self {
        match self {
            Self::Open | Self::Null => Self::Open,
            Self::Masked(masking) => Self::Masked(Arc::new(Masking { column: name, ..Masking::clone(masking) })),
            Self::Closed(closure) if closure.rule == Rule::MaskedUse => Self::closed(Rule::MaskedUse, name, None),
            Self::Closed(_) => Self::closed(Rule::DeniedColumn, name, None),
        }
    }

    /// The label of a column that two rules apply to. The one that shows less stands.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (closed @ Self::Closed(_), _) | (_, closed @ Self::Closed(_)) => closed,
            (Self::Masked(a), Self::Masked(b)) => {
                let mask = Mask { show: a.mask.show.min(b.mask.show), lookup: a.mask.lookup && b.mask.lookup };
                Self::Masked(Arc::new(Masking { mask, is_sure: a.is_sure && b.is_sure, ..Masking::clone(&a) }))
            }
            (masked @ Self::Masked(_), _) | (_, masked @ Self::Masked(_)) => masked,
            _ => Self::Open,
        }
    }
}

impl Protection {
    pub const CLOSED: &'static Self = &Self {
        refusal: Some(Refusal::Denied(Rule::DeniedTable)),
        columns: Vec::new(),
        patterns: Vec::new(),
        danger: None,
        behind: Vec::new(),
        key_parents: Vec::new(),
        follows_mask: false,
    };

    /// What the rules say of a table by its name alone.
    pub fn by_name(rules: &Rules, masks: Masks, schema: Option<&str>, name: &str) -> Self {
        let refusal = rules.access.refusal(schema, name);
        let is_denied = refusal.is_some() && rules.access.denies_table(schema, name);
        let refusal = refusal.map(if is_denied { Refusal::Denied } else { Refusal::Unlisted });
        let mut protection = Self { refusal, ..Self::default() };
        protection.add_patterns(rules, masks, schema, name);
        protection
    }

    /// Takes on the rules about the columns of a table.
    pub fn add_patterns(&mut self, rules: &Rules, masks: Masks, schema: Option<&str>, name: &str) {
        self.patterns.extend(rules.access.denied_columns(schema, name).map(|pattern| (pattern.to_owned(), None)));
        if masks != Masks::Lifted {
            let masked = rules.access.masked_columns(schema, name);
            self.patterns
                .extend(masked.map(|(pattern, mask)| (pattern.to_owned(), (masks == Masks::Applied).then_some(mask))));
        }
    }

    /// What the patterns make of a column.
    pub fn by_pattern(&self, table: &str, column: &str, class: Option<TypeClass>) -> Label {
        let matching = self.patterns.iter().filter(|(pattern, _)| glob(pattern, column, true));
        matching.fold(Label::Open, |label, (_, mask)| {
            let column = format!("{table}.{column}");
            label.and(match mask {
                Some(mask) => Label::Masked(Arc::new(Masking { mask: *mask, column, class, is_sure: class.is_some() })),
                None => Label::closed(Rule::DeniedColumn, column, None),
            })
        })
    }

    /// The label of a column, which the catalog may lack.
    pub fn label(&self, entry: Option<&Table>, table: &str, column: &str) -> Label {
        if self.is_plain() {
            return Label::Open;
        }
        let columns: &[Column] = entry.map_or(&[], |entry| &entry.columns);
        let exact = columns.iter().position(|known| known.name == column);
        match exact.or_else(|| columns.iter().position(|known| known.name.eq_ignore_ascii_case(column))) {
            Some(position) => self.at(position).clone(),
            None => self.by_pattern(table, column, None),
        }
    }

    pub fn at(&self, position: usize) -> &Label {
        self.columns.get(position).unwrap_or(&Label::Open)
    }

    /// The label of a whole row.
    pub fn row(&self, entry: Option<&Table>, table: &str, span: Option<Span>) -> Label {
        let is_open_ended = entry.is_none_or(|entry| entry.has_unlisted_columns);
        let unlisted = self
            .patterns
            .iter()
            .filter(|_| is_open_ended)
            .map(|(pattern, mask)| (mask.is_some(), format!("{table}.{pattern}")));
        let listed = self.columns.iter().filter_map(|label| match label {
            Label::Open | Label::Null => None,
            Label::Masked(masking) => Some((true, masking.column.clone())),
            Label::Closed(closure) => Some((false, closure.column.clone())),
        });
        match listed.chain(unlisted).min_by_key(|(is_masked, _)| *is_masked) {
            Some((is_masked, column)) => {
                Label::closed(if is_masked { Rule::MaskedUse } else { Rule::ExposesColumn }, column, span)
            }
            None => Label::Open,
        }
    }

    /// Whether no rule bears on any column that it has, or could come to have.
    pub fn is_plain(&self) -> bool {
        self.columns.is_empty() && self.patterns.is_empty() && !self.follows_mask
    }
}
