//! What every part of the lowering from pg_query's tree needs.

use pg_query::{Node, NodeEnum, protobuf::RangeVar};

use super::plain_items::PlainItems;
use crate::{
    Rule, Span, TableName,
    parse::{
        Effect, Purpose, Statement,
        builder::Builder,
        tree::{Expr, Name, Query},
    },
    text::{Run, Tokens},
};

pub(super) struct Lowering<'a> {
    pub tokens: &'a Tokens<'a>,
    pub build: Builder<'a>,
    pub statement: Statement<'a>,
    /// What the parser's locations lack, while it is given only one row.
    pub shift: usize,
    /// The list that the parser was spared, until the first SELECT takes it.
    pub plain_items: Option<PlainItems<'a>>,
    /// The expressions for which the parser was shown a parameter, in order.
    pub plain_exprs: &'a [Expr<'a>],
}

impl<'a> Lowering<'a> {
    /// The statement's leading keywords.
    pub fn heading(&self) -> (String, Option<Span>) {
        let (words, span) = self.tokens.heading(self.tokens.statement().start);
        (words, Some(span))
    }

    /// A fact about the statement as a whole.
    pub fn statement_fact(&mut self, rule: Rule) {
        let (words, span) = self.heading();
        let subject = if rule == Rule::ChangesSchema { format!("`{words}`") } else { words };
        self.statement.fact(rule, &subject, span);
    }

    pub fn add_query(&mut self, query: Query<'a>, purpose: Purpose) {
        self.statement.effects.push(Effect::Query(self.build.one(query), purpose));
    }

    /// A node that the lowering has no case for blocks the statement.
    pub fn unknown(&mut self, node: Option<&NodeEnum>) {
        let kind = node.and_then(|node| serde_json::to_value(node).ok()?.as_object()?.keys().next().cloned());
        self.statement.fact(Rule::UnknownSyntax, &format!("`{}`", kind.as_deref().unwrap_or("")), None);
    }

    /// Notes a table that DDL names.
    pub fn touch(&mut self, table: Option<&RangeVar>) {
        if let Some(Name { qualifier, name, run, .. }) = table.map(|table| self.name_of(table)) {
            self.statement.table(qualifier, name, self.tokens.place(&run));
        }
    }

    /// Notes a table whose columns DDL would make readable under another name.
    pub fn expose(&mut self, table: Option<&RangeVar>) {
        self.touch(table);
        if let Some(Name { qualifier, name, run, .. }) = table.map(|table| self.name_of(table)) {
            self.statement.expose(qualifier, name, self.tokens.place(&run));
        }
    }

    /// The token at a location. A location of -1 is unknown, and gives an index past the last token.
    pub fn token(&self, location: i32) -> usize {
        self.tokens.at_offset(usize::try_from(location).map_or(usize::MAX, |offset| offset + self.shift))
    }

    /// The token at a location, with the bracket that it opens.
    pub fn word_at(&self, location: i32) -> Run {
        if location < 0 { 0..0 } else { Some(self.token(location)).map_or(0..0, |at| at..self.tokens.after(at)) }
    }

    /// The dotted name at a location.
    pub fn name_at(&self, location: i32) -> Run {
        if location < 0 { 0..0 } else { self.tokens.dotted(self.token(location)) }
    }

    pub fn name_of(&self, table: &RangeVar) -> Name<'a> {
        let qualifier = (!table.schemaname.is_empty()).then(|| self.build.text(&table.schemaname));
        Name { qualifier, ..Name::bare(self.build.text(&table.relname), self.name_at(table.location)) }
    }

    /// A dotted name. A star's own name is empty.
    pub fn name(&self, parts: &[Node], location: i32) -> Name<'a> {
        let mut parts = parts.iter().rev().map(|part| string(part).map(|part| self.build.text(part)));
        let (name, qualifier, schema) = (parts.next().flatten(), parts.next().flatten(), parts.next().flatten());
        Name { schema, qualifier, name: name.unwrap_or(""), run: self.name_at(location) }
    }

    pub fn names(&self, nodes: &[Node]) -> &'a [&'a str] {
        self.build.list(nodes.iter().filter_map(string).map(|name| self.build.text(name)))
    }
}

pub(super) fn table_name(table: &RangeVar) -> TableName {
    TableName::new(Some(table.schemaname.as_str()).filter(|schema| !schema.is_empty()), &table.relname)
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

/// The last part of a dotted name.
pub(super) fn last_name(parts: &[Node]) -> &str {
    parts.last().and_then(string).unwrap_or("")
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
