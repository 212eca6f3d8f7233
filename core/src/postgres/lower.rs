//! What every part of the lowering from pg_query's tree needs.

use pg_query::{Node, NodeEnum, protobuf::RangeVar};

use crate::{
    Rule, Span, TableName,
    rules::Report,
    sql::{tokens::Tokens, tree::Name},
};

pub(super) struct Lowering<'l, 'r> {
    pub tokens: &'l Tokens<'l>,
    pub report: &'l mut Report<'r>,
}

impl Lowering<'_, '_> {
    /// The statement's leading keywords.
    pub fn heading(&self) -> (String, Option<Span>) {
        let (words, span) = self.tokens.heading(self.tokens.statement().start);
        (words, Some(span))
    }

    /// A fact about the statement as a whole.
    pub fn statement_fact(&mut self, rule: Rule) {
        let (words, span) = self.heading();
        let subject = if rule == Rule::ChangesSchema { format!("`{words}`") } else { words };
        self.report.fact(rule, &subject, span);
    }

    /// A node that the lowering has no case for blocks the statement.
    pub fn unknown(&mut self, node: Option<&NodeEnum>) {
        let kind = node.and_then(|node| serde_json::to_value(node).ok()?.as_object()?.keys().next().cloned());
        self.report.fact(Rule::UnknownSyntax, &format!("`{}`", kind.unwrap_or_default()), None);
    }

    /// Reports a table that DDL names.
    pub fn touch(&mut self, table: Option<&RangeVar>) {
        if let Some(Name { qualifier, name, at }) = table.map(name_of) {
            self.report.table(qualifier, name, self.tokens.name_span(at));
        }
    }

    /// Reports a table whose columns DDL would make readable under another name.
    pub fn expose(&mut self, table: Option<&RangeVar>) {
        self.touch(table);
        if let Some(Name { qualifier, name, at }) = table.map(name_of) {
            self.report.whole_row(qualifier, name, self.tokens.name_span(at));
        }
    }
}

/// A location of -1 means unknown, and becomes an offset past any text.
pub(super) fn offset(location: i32) -> usize {
    usize::try_from(location).unwrap_or(usize::MAX)
}

pub(super) fn name_of(table: &RangeVar) -> Name<'_> {
    let qualifier = Some(table.schemaname.as_str()).filter(|schema| !schema.is_empty());
    Name { qualifier, name: &table.relname, at: offset(table.location) }
}

pub(super) fn table_name(table: &RangeVar) -> TableName {
    TableName::new(name_of(table).qualifier, &table.relname)
}

pub(super) fn string(node: &Node) -> Option<&str> {
    match &node.node {
        Some(NodeEnum::String(string)) => Some(&string.sval),
        _ => None,
    }
}

pub(super) fn strings(nodes: &[Node]) -> Vec<&str> {
    nodes.iter().filter_map(string).collect()
}

/// The last part of a dotted name, and the one before it.
pub(super) fn dotted(parts: &[Node], location: i32) -> Name<'_> {
    let mut parts = parts.iter().rev().map(string);
    let name = parts.next().flatten().unwrap_or_default();
    Name { qualifier: parts.next().flatten(), name, at: offset(location) }
}

/// The nodes of a list that are of one kind.
macro_rules! each {
    ($kind:ident in $nodes:expr) => {
        $nodes.iter().filter_map(|node| match &node.node {
            Some(pg_query::NodeEnum::$kind(inner)) => Some(inner),
            _ => None,
        })
    };
}
pub(super) use each;
