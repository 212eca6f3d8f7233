//! A statement of any kind, as the list of what it would do.

use super::tree::{Name, Query};
use crate::{Loss, Rule, Span, TableName, Tier, name::Object};

#[derive(Default)]
pub(crate) struct Statement<'a> {
    pub effects: Vec<Effect<'a>>,
    /// It is a query, and so can take a limit.
    pub is_query: bool,
    pub explain: Option<Explain>,
    /// It is a query or a change to rows.
    pub is_explainable: bool,
    /// The engine refuses it inside a transaction.
    pub outside_transaction: bool,
    /// It is a DROP that says IF EXISTS.
    pub if_exists: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Explain {
    /// It runs the statement, as ANALYZE does.
    pub runs: bool,
    /// It shows the planner's estimates of rows.
    pub estimates: bool,
}

pub(crate) enum Effect<'a> {
    Query(&'a Query<'a>, Purpose),
    /// Something that a rule names. A phrase is what a person must type for it.
    Does {
        rule: Rule,
        subject: String,
        span: Option<Span>,
        phrase: Option<String>,
    },
    /// A DROP or TRUNCATE of objects of one kind.
    Destroys {
        rule: Rule,
        objects: Vec<Object>,
        cascade: bool,
        span: Option<Span>,
    },
    /// A rename, retype or replacement.
    Alters {
        rule: Rule,
        object: Object,
        span: Option<Span>,
    },
    Loses(Loss),
    /// A call in a part of the statement that has no tree.
    Calls(Name<'a>),
    NamesSchema(String, Option<Span>),
    NamesTable(TableName, Option<Span>),
    /// The name is, or may be, that of one of the table's columns.
    NamesColumn(TableName, String, Option<Span>),
    /// The table's columns become readable under another table's name.
    Exposes(TableName, Option<Span>),
    /// A schema gets this name, under which no rule knows its tables.
    RenamesSchema(String),
    /// ALTER INDEX, which renames a table just as well.
    RenamesIndex(TableName, Option<Span>),
    /// A SHOW, by its words.
    Shows(Shown, String, Span),
}

/// What becomes of a query's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Returned,
    /// They fill a new table or view.
    Stored,
    /// There are none: the query only gives a scope to the expressions of a definition.
    Defines,
}

/// What a SHOW can give away.
#[derive(Clone, Copy)]
pub(crate) enum Shown {
    Secrets,
    /// MariaDB prints password hashes among them.
    Grants,
    /// The text of other sessions' statements.
    Activity,
    /// Numbers of rows.
    Estimates,
}

impl Statement<'_> {
    pub(super) fn fact(&mut self, rule: Rule, subject: &str, span: Option<Span>) {
        self.effects.push(Effect::Does { rule, subject: subject.to_owned(), span, phrase: None });
    }

    pub(super) fn grave_fact(&mut self, rule: Rule, subject: &str, span: Option<Span>, phrase: &str) {
        self.effects.push(Effect::Does { rule, subject: subject.to_owned(), span, phrase: Some(phrase.to_owned()) });
    }

    pub(super) fn destroy(&mut self, rule: Rule, objects: &[Object], cascade: bool, span: Option<Span>) {
        self.effects.push(Effect::Destroys { rule, objects: objects.to_vec(), cascade, span });
    }

    pub(super) fn alter(&mut self, rule: Rule, object: &Object, span: Option<Span>) {
        self.effects.push(Effect::Alters { rule, object: object.clone(), span });
    }

    pub(super) fn lose(&mut self, loss: Loss) {
        self.effects.push(Effect::Loses(loss));
    }

    pub(super) fn schema(&mut self, schema: &str, span: Option<Span>) {
        self.effects.push(Effect::NamesSchema(schema.to_owned(), span));
    }

    pub(super) fn table(&mut self, schema: Option<&str>, name: &str, span: Option<Span>) {
        self.effects.push(Effect::NamesTable(TableName::new(schema, name), span));
    }

    pub(super) fn column(&mut self, schema: Option<&str>, table: &str, column: &str, span: Option<Span>) {
        self.effects.push(Effect::NamesColumn(TableName::new(schema, table), column.to_owned(), span));
    }

    pub(super) fn expose(&mut self, schema: Option<&str>, table: &str, span: Option<Span>) {
        self.effects.push(Effect::Exposes(TableName::new(schema, table), span));
    }

    pub(super) fn does(&self, wanted: Rule) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Does { rule, .. } if *rule == wanted))
    }

    pub(super) fn is_forbidden(&self) -> bool {
        self.effects
            .iter()
            .any(|effect| matches!(effect, Effect::Does { rule, .. } if rule.tier() >= Some(Tier::Forbidden)))
    }
}
