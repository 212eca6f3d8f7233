//! The columns and constraints of CREATE TABLE and ALTER TABLE.

use super::cursor::Cursor;
use crate::{Dialect, TableName, catalog::Column};

/// The words that end a column's type, or the clause before them.
const CLAUSES: &[&str] = &[
    "constraint",
    "not",
    "null",
    "default",
    "check",
    "unique",
    "primary",
    "references",
    "generated",
    "collate",
    "as",
    "auto_increment",
    "comment",
    "first",
    "after",
    "storage",
    "compression",
    "invisible",
    "visible",
    "key",
    "srid",
];
const SERIALS: &[&str] = &["serial", "bigserial", "smallserial", "serial2", "serial4", "serial8"];

/// `name type clause…`
pub(super) struct ColumnDefinition<'t> {
    pub name: String,
    pub kind: Cursor<'t>,
    pub clauses: Vec<Cursor<'t>>,
}

impl<'t> ColumnDefinition<'t> {
    pub fn read(mut rest: Cursor<'t>) -> Self {
        let name = rest.name();
        // `DEFAULT NULL`, `ON DELETE SET DEFAULT` and `GENERATED ALWAYS AS` are one clause each.
        let joining = ["default", "not", "set", "by", "is", "always", "primary", "unique", "after", "then", "else"];
        let starts_clause = |at: &Cursor<'_>| at.is_any(CLAUSES) && !rest.tokens.follows(at.at, &joining);
        let starts: Vec<_> = rest.positions().skip(1).filter(starts_clause).collect();
        let ends = starts.iter().skip(1).map(|next| next.at).chain([rest.end]);
        let clauses = starts.iter().zip(ends).map(|(start, end)| Cursor { end, ..*start }).collect();
        Self { name, kind: starts.first().map_or(rest, |first| rest.until(*first)), clauses }
    }

    /// What follows the phrase in the clause that starts with it.
    pub fn clause(&self, phrase: &str) -> Option<Cursor<'t>> {
        self.clauses.iter().copied().find_map(|mut clause| clause.eat(phrase).then_some(clause))
    }

    pub fn has(&self, phrase: &str) -> bool {
        self.clause(phrase).is_some()
    }

    /// The engine gives each row a number.
    pub fn is_numbered(&self) -> bool {
        self.kind.is_any(SERIALS)
            || self.has("auto_increment")
            || self.clause("generated").is_some_and(|rest| rest.has("identity"))
    }

    /// The clause that computes it, if it is a generated column.
    pub fn computed(&self) -> Option<Cursor<'t>> {
        self.clause("generated").or(self.clause("as")).filter(|rest| !rest.has("identity"))
    }

    pub fn is_required(&self) -> bool {
        self.has("not null") || self.has("primary")
    }

    pub fn default(&self) -> Option<Cursor<'t>> {
        self.clause("default").filter(|value| !value.is("null"))
    }

    pub fn column(&self) -> Column {
        let collation = self.clause("collate").map(|mut rest| rest.name().to_lowercase());
        let charset = self.kind.option("character set").or_else(|| self.kind.option("charset"));
        Column {
            name: self.name.clone(),
            type_name: self.kind.before(&["character set", "charset"]).text().to_owned(),
            nullable: !self.is_required() && !self.is_numbered(),
            default: self.default().map(|value| value.text().to_owned()),
            identity: self.is_numbered().then_some(crate::catalog::Identity::ByDefault),
            generated: self.computed().map(|rest| rest.text().to_owned()),
            charset: charset.or_else(|| Some(collation?.split('_').next()?.to_owned())),
            ..Column::default()
        }
    }

    /// The constraints among its clauses.
    pub fn constraints(&self) -> Vec<Constraint<'t>> {
        let own =
            |clause: &Cursor<'t>| Some(Constraint { columns: vec![self.name.clone()], ..Constraint::read(*clause)? });
        self.clauses.iter().filter(|clause| !clause.is("not")).filter_map(own).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ConstraintKind {
    Primary,
    Unique,
    Foreign,
    Check,
    NotNull,
    Exclusion,
    Index,
    Fulltext,
    Spatial,
}

/// A constraint, or one of MySQL's indexes.
pub(super) struct Constraint<'t> {
    /// Empty if it has none.
    pub name: String,
    pub kind: ConstraintKind,
    /// All that follows its name.
    pub body: Cursor<'t>,
    pub columns: Vec<String>,
    /// The table that a foreign key refers to.
    pub parent: Option<TableName>,
}

impl<'t> Constraint<'t> {
    pub fn read(mut body: Cursor<'t>) -> Option<Self> {
        use ConstraintKind as K;
        let is_mysql = body.tokens.dialect == Dialect::Mysql;
        let is_named = body.eat("constraint") && !body.is_any(&["primary", "unique", "foreign", "check"]);
        let mut name = if is_named { body.name() } else { String::new() };
        let mut rest = body;
        let kind = match () {
            () if rest.eat("primary key") => K::Primary,
            () if rest.eat("unique") => K::Unique,
            () if rest.eat("foreign key") || rest.is("references") => K::Foreign,
            () if rest.eat("check") => K::Check,
            () if rest.eat("not null") => K::NotNull,
            () if rest.is_any(&["exclude using", "exclude ("]) => K::Exclusion,
            () if is_mysql && rest.is_any(&["index", "key"]) => K::Index,
            () if is_mysql && rest.eat("fulltext") => K::Fulltext,
            () if is_mysql && rest.eat("spatial") => K::Spatial,
            () => return None,
        };
        rest.eat_any(&["index", "key"]);
        rest.eat("if not exists");
        if is_mysql && name.is_empty() && !rest.is_any(&["(", "using", "references"]) {
            name = rest.name();
        }
        let columns = if kind == K::NotNull { vec![rest.name()] } else { keys(rest) };
        Some(Self { name, kind, body, columns, parent: body.after("references").map(|mut rest| rest.table()) })
    }

    pub fn is_validated(&self) -> bool {
        !self.body.has("not valid") && !self.body.has("not enforced")
    }
}

/// The keys in the first bracket: each a column's name, or else an expression as SQL.
pub(super) fn keys(rest: Cursor<'_>) -> Vec<String> {
    let is_postgres = rest.tokens.dialect == Dialect::Postgres;
    let key = |mut key: Cursor<'_>| match key.is("(") || is_postgres && key.has("(") {
        true => key.text().to_owned(),
        false => key.name(),
    };
    rest.positions().find_map(|mut at| at.bracket()).into_iter().flat_map(Cursor::list).map(key).collect()
}
