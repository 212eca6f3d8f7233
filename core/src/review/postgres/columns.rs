//! ALTER TABLE … ADD COLUMN and ALTER COLUMN.

use super::{
    alter::Target,
    indexes::new_name,
    types::{self, Type},
};
use crate::{
    Dialect, Rule,
    builtins::builtin,
    catalog::{Check, Column, Domain, Table},
    finding::excerpt,
    review::{
        Severity,
        cursor::Cursor,
        elements::ColumnDefinition,
        locks::Mode,
        reviewer::{Reviewer, shown},
    },
    rules::functions::Call,
    text::{self, Kind},
};

const LOCK: Mode = Mode::AccessExclusive;

impl<'t> Reviewer<'_, '_, 't> {
    pub(super) fn domain(&self, type_name: &str) -> Option<&Domain> {
        self.session.domains.iter().rfind(|domain| types::is_named(type_name, &domain.name.name))
    }

    pub(super) fn add_column(&mut self, target: &Target<'_>, column: &ColumnDefinition<'t>) {
        let table = &target.table;
        let without = |reviewer: &Self, dropped: &[&str]| {
            let kept = column.clauses.iter().filter(|clause| !clause.is_any(dropped) && !clause.is("constraint"));
            let start = Cursor { end: column.kind.end, ..reviewer.part };
            let words: Vec<_> = [&start].into_iter().chain(kept).map(|clause| clause.text()).collect();
            reviewer.edited(reviewer.part, &words.join(" "))
        };
        let is_stored = column.computed().is_some_and(|rest| rest.has("stored"));
        if column.is_numbered()
            || is_stored
            || self.domain(column.kind.text()).is_some_and(|domain| domain.is_constrained)
        {
            self.blocks(table, LOCK, Rule::RewritesTable, &[]);
        } else if let Some(value) = column.default().filter(|value| self.is_volatile(*value)) {
            let later =
                format!("{} ALTER COLUMN {} SET DEFAULT {}", target.alter, self.quote(&column.name), value.text());
            self.blocks(table, LOCK, Rule::VolatileDefault, &[without(self, &["default", "not null"]), later]);
        } else if column.is_required() && column.default().is_none() && column.computed().is_none() {
            let (steps, relation) = ([without(self, &["not null", "primary"])], self.session.schema.get(table));
            if !relation.is_new || relation.is_filled {
                let remark = self.say(Severity::Error, Rule::RequiredColumn, &column.name);
                remark.suggest(&steps).finding.lock = Some(LOCK.into());
            }
        }
        if column.has("unique") || column.has("primary") {
            self.blocks(table, LOCK, Rule::UniqueUnderLock, &[]);
        }
        // A key on a column that is null in every row needs no check.
        if column.has("check") || column.has("references") && column.has("default") {
            self.blocks(table, LOCK, Rule::ConstraintValidates, &[]);
        }
        if column.kind.is("json") {
            self.about(table, Severity::Warning, Rule::JsonColumn, &table.to_string());
        }
        self.record_column(table, column);
    }

    /// A function that is not built in is volatile unless its author said otherwise.
    pub(in crate::review) fn is_volatile_function(&self, name: &str) -> bool {
        let installed =
            self.session.rules.functions.overloads(Call::bare(name)).map(|function| function.volatile).max();
        let known = builtin(Dialect::Postgres, name).map(|known| known.volatile || known.rule.is_some());
        self.session.functions.get(name).copied().or(known).or(installed).unwrap_or(true)
    }

    fn is_volatile(&self, value: Cursor<'_>) -> bool {
        let tokens = value.tokens;
        let is_call = |at: &Cursor<'_>| {
            matches!(tokens.kind(at.at), Kind::Word | Kind::Name | Kind::Quoted)
                && tokens.word(at.at + 1) == "("
                && !at.is_any(&["varying", "zone"])
                && !matches!(tokens.word(at.at.wrapping_sub(1)), "::" | "as" | "AS")
        };
        value.all_positions().filter(is_call).any(|mut call| self.is_volatile_function(&call.name()))
    }

    pub(super) fn alter_column(&mut self, target: &Target<'_>, column: &str, mut rest: Cursor<'t>) {
        if rest.eat_any(&["type", "set data type"]) {
            self.retype(target, column, rest);
        } else if rest.is("set not null") {
            self.set_not_null(target, column);
        } else if rest.is("set expression") {
            self.blocks(&target.table, LOCK, Rule::RewritesTable, &[]);
        } else if rest.is("drop default") {
            let is_required =
                self.column(target, column).is_some_and(|column| !column.nullable && column.default.take().is_some());
            let own = (self.session.schema.resolve(&target.table), column.to_owned());
            if is_required && !self.session.new_columns.contains(&own) {
                self.fails_clients(&target.table, &format!("inserts that leave out `{}`", excerpt(column)));
            }
        } else if rest.is("drop not null") {
            self.about(&target.table, Severity::Warning, Rule::AllowsNull, column);
            self.column(target, column).into_iter().for_each(|column| column.nullable = true);
        }
    }

    fn column(&mut self, target: &Target<'_>, name: &str) -> Option<&mut Column> {
        self.session.schema.get(&target.table).table.columns.iter_mut().find(|column| column.name == name)
    }

    pub(super) fn set_not_null(&mut self, target: &Target<'_>, column: &str) {
        let was_nullable = self.column(target, column).is_none_or(|column| std::mem::take(&mut column.nullable));
        let syntax = self.session.rules.syntax;
        let proves = |check: &Check| {
            !check.is_unvalidated
                && text::read(&check.condition, syntax).is_ok_and(|tokens| rules_out_null(Cursor::new(&tokens), column))
        };
        if !was_nullable || self.session.schema.get(&target.table).table.checks.iter().any(proves) {
            return;
        }
        let (alter, check) =
            (target.alter, self.quote(&new_name(&target.table, &[column.to_owned()], "not_null_check")));
        let steps = [
            format!("{alter} ADD CONSTRAINT {check} CHECK ({} IS NOT NULL) NOT VALID", self.quote(column)),
            format!("{alter} VALIDATE CONSTRAINT {check}"),
            self.statement.text().to_owned(),
            format!("{alter} DROP CONSTRAINT {check}"),
        ];
        self.blocks(&target.table, LOCK, Rule::SetNotNull, &steps);
    }

    fn retype(&mut self, target: &Target<'_>, column: &str, rest: Cursor<'t>) {
        let (table, new) = (&target.table, rest.before(&["collate", "using"]).text());
        let old = self.column(target, column).map(|column| std::mem::replace(&mut column.type_name, new.to_owned()));
        let keeps_values = rest.after("using").is_none_or(|mut value| {
            value.name() == column
                && (value.is_empty() || value.eat("::") && Type::read(value.text()) == Type::read(new))
        });
        let is_relabelled = keeps_values && old.as_deref().is_some_and(|old| self.relabels(old, new));

        let syntax = self.session.rules.syntax;
        let mentions = |sql: &String| {
            text::read(sql, syntax)
                .is_ok_and(|tokens| Cursor::new(&tokens).all_positions().any(|mut at| at.name() == column))
        };
        let is_column = |key: &String| key == column;
        let entry = &self.session.schema.get(table).table;
        let own_keys = entry.foreign_keys.iter().filter(|key| key.columns.iter().any(is_column)).map(|key| &key.parent);
        let other_keys =
            entry.referenced_by.iter().filter(|key| key.references.iter().any(is_column)).map(|key| &key.child);
        let related: Vec<_> = own_keys.chain(other_keys).cloned().collect();
        let is_checked = entry.checks.iter().any(|check| !check.is_unvalidated && mentions(&check.condition));
        // The server keeps an index only if it is of plain columns, and orders them as before.
        let is_reindexed = entry.indexes.iter().any(|index| {
            let is_plain = index.predicate.is_none() && !index.keys.iter().any(|key| key.contains('('));
            (!is_plain || rest.has("collate"))
                && index.keys.iter().chain(&index.predicate).any(|key| is_column(key) || mentions(key))
        });
        self.lock_related(related, LOCK);
        let is_user = |view: &&Table| {
            let uses = |text: &String| view.is_view() && text.contains(&table.name) && mentions(text);
            view.definition.as_ref().is_some_and(uses) && !self.has_dropped(&format!("view {}", view.name.name))
        };
        let user = self.session.schema.tables().find(is_user).map(|view| shown(&view.name));
        if let Some(view) = user {
            self.may_fail(&format!("the view `{view}` must be dropped first, if it uses this `{}`", excerpt(column)));
        }
        if !is_relabelled {
            let steps = [format!(
                "{} ADD COLUMN {} {}",
                target.alter,
                self.quote(&format!("{column}_new")),
                rest.before(&["using"]).text()
            )];
            return self.blocks(table, LOCK, Rule::RewritesTable, &steps);
        }
        let message = format!("only relabels `{}`, and keeps the table's rows as they are", excerpt(column));
        self.about(table, Severity::Note, Rule::Relabels, &message);
        if is_checked {
            self.blocks(table, LOCK, Rule::ConstraintValidates, &[]);
        }
        if is_reindexed {
            self.blocks(table, LOCK, Rule::UniqueUnderLock, &[]);
        }
    }

    fn relabels(&self, old: &str, new: &str) -> bool {
        let base = |name: &str| Type::read(self.domain(name).map_or(name, |domain| &domain.base_type));
        let is_utc = self.session.setting("timezone") == Some("utc");
        Type::read(old) == Type::read(new)
            || !self.domain(new).is_some_and(|domain| domain.is_constrained) && base(old).fits(&base(new), is_utc)
    }
}

/// Whether a condition is `column IS NOT NULL`, or has that among the terms of an AND.
fn rules_out_null(mut condition: Cursor<'_>, column: &str) -> bool {
    if condition.has("or") || condition.has("between") || condition.has("case") {
        return false;
    }
    while !condition.is_empty() {
        let mut term = condition.before(&["and"]);
        condition.at = term.end + 1;
        let proves = match term.bracket() {
            Some(inner) => text::deeper(|| rules_out_null(inner, column)),
            None => term.name() == column && term.eat_any(&["is not null", "notnull"]),
        };
        if proves && term.is_empty() {
            return true;
        }
    }
    false
}
