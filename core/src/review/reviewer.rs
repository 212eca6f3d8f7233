//! Collects the remarks on one statement.

use super::{Severity, cursor::Cursor, locks::Mode, session::Session};
use crate::{Dialect, Finding, Rule, TableName, finding::excerpt, text::as_typed};

pub(super) struct Remark {
    pub finding: Finding,
    pub severity: Severity,
    pub table: Option<TableName>,
}

impl Remark {
    pub fn suggest(&mut self, steps: &[String]) -> &mut Self {
        self.finding.suggestion = (!steps.is_empty()).then(|| steps.join(";\n"));
        self
    }

    pub fn hint(&mut self, hint: &str) -> &mut Self {
        hint.clone_into(&mut self.finding.hint);
        self
    }
}

pub(super) struct Reviewer<'s, 'r, 't> {
    pub statement: Cursor<'t>,
    /// The part of it that is being reviewed.
    pub part: Cursor<'t>,
    pub session: &'s mut Session<'r>,
    /// It is reviewed for a verdict, which must not tell of other tables or of numbers of rows.
    pub is_alone: bool,
    /// Its time grows with a table that is in use.
    pub is_slow: bool,
    remarks: Vec<Remark>,
    locks: Vec<(TableName, Mode)>,
}

impl<'s, 'r, 't> Reviewer<'s, 'r, 't> {
    pub fn new(statement: Cursor<'t>, session: &'s mut Session<'r>) -> Self {
        let (remarks, locks) = Default::default();
        Self { statement, part: statement, session, is_alone: false, is_slow: false, remarks, locks }
    }

    pub fn is_postgres(&self) -> bool {
        self.statement.tokens.dialect == Dialect::Postgres
    }

    pub fn is_new(&mut self, table: &TableName) -> bool {
        self.session.schema.get(table).is_new
    }

    pub fn quote(&self, name: &str) -> String {
        as_typed(self.statement.tokens.dialect, name).into_owned()
    }

    /// A name in the same schema as `table`, as SQL.
    pub fn beside(&self, table: &TableName, name: &str) -> String {
        table.schema.iter().map(|schema| self.quote(schema) + ".").collect::<String>() + &self.quote(name)
    }

    /// The statement with a part of it replaced.
    pub fn edited(&self, part: Cursor<'_>, text: &str) -> String {
        let rest = Cursor { at: part.end, ..self.statement }.text();
        let gap = if rest.is_empty() || rest.starts_with(',') { "" } else { " " };
        format!("{} {text}{gap}{rest}", Cursor { end: part.at, ..self.statement }.text())
    }

    pub fn say(&mut self, severity: Severity, rule: Rule, subject: &str) -> &mut Remark {
        let span = Some(self.part.span());
        let finding = match rule.template() {
            "{}" => Finding::worded(rule, subject.to_owned(), span),
            _ => Finding::new(rule, subject, span),
        };
        self.remarks.push_mut(Remark { finding, severity, table: None })
    }

    /// A remark about a table, unless nobody uses that table yet.
    pub fn about(&mut self, table: &TableName, severity: Severity, rule: Rule, subject: &str) -> Option<&mut Remark> {
        let relation = self.session.schema.get(table);
        let may_lose_data = relation.may_be_old && matches!(rule, Rule::DropsObject | Rule::Truncates | Rule::EveryRow);
        let severity = match (relation.is_new, may_lose_data) {
            (false, _) => severity,
            (true, true) => Severity::Warning,
            (true, false) => return None,
        };
        let rows = if severity == Severity::Error && !self.is_alone { self.rows(table) } else { None };
        let remark = self.say(severity, rule, subject);
        remark.table = Some(table.clone());
        remark
            .finding
            .message
            .extend(rows.map(|rows| format!(" (about {rows} {})", if rows == 1 { "row" } else { "rows" })));
        Some(remark)
    }

    fn rows(&mut self, table: &TableName) -> Option<u64> {
        let table = &self.session.schema.get(table).table;
        let (own, children) = (table.rows, table.children.clone());
        let known = self.session.schema.known;
        own.or_else(|| {
            children
                .iter()
                .map(|child| known.table(child.schema.as_deref(), &child.name)?.rows)
                .reduce(|a, b| Some(a? + b?))?
        })
    }

    /// Work that grows with the table, under a lock that blocks its traffic.
    pub fn blocks(&mut self, table: &TableName, mode: Mode, rule: Rule, steps: &[String]) {
        self.blocks_saying(table, mode, rule, &table.to_string(), steps);
    }

    pub fn blocks_saying(&mut self, table: &TableName, mode: Mode, rule: Rule, subject: &str, steps: &[String]) {
        self.lock(table, mode);
        self.reads_all_of(table);
        if let Some(remark) = self.about(table, Severity::Error, rule, subject) {
            remark.suggest(steps).finding.lock = Some(mode.into());
        }
    }

    pub fn reads_all_of(&mut self, table: &TableName) {
        self.is_slow |= !self.is_new(table);
    }

    pub fn fails(&mut self, message: &str, hint: &str) -> &mut Remark {
        self.say(Severity::Error, Rule::WouldFail, message).hint(hint)
    }

    /// Each file is judged against the database as it is now, so an earlier migration may mend this.
    pub fn may_fail(&mut self, message: &str) {
        if !self.is_alone {
            self.say(Severity::Warning, Rule::WouldFail, message)
                .hint("check it against the database, unless an earlier migration changes that");
        }
    }

    /// The table of an ALTER TABLE, which must exist unless it says `IF EXISTS`.
    pub fn altered_table(&mut self, rest: &mut Cursor<'_>) -> TableName {
        let (is_optional, table) = (rest.eat("if exists"), rest.table());
        if !is_optional && self.session.schema.lacks(&table) {
            self.may_fail(&format!("there is no table `{}`", shown(&table)));
        }
        table
    }

    pub fn lock(&mut self, table: &TableName, mode: Mode) {
        if !self.is_postgres() || self.is_new(table) {
            return;
        }
        let schema = &self.session.schema;
        match self.locks.iter_mut().find(|(own, _)| schema.resolve(own) == schema.resolve(table)) {
            Some((_, held)) => *held = mode.max(*held),
            None => self.locks.push((table.clone(), mode)),
        }
    }

    /// Locks tables that the statement is not about, such as a parent or a referenced table.
    pub fn lock_related(&mut self, tables: impl IntoIterator<Item = TableName>, mode: Mode) {
        if !self.is_alone {
            tables.into_iter().for_each(|table| self.lock(&table, mode));
        }
    }

    pub fn finish(mut self) -> Vec<Remark> {
        self.part = self.statement;
        self.note_held_locks();
        self.note_second_pass();
        let locks = std::mem::take(&mut self.locks);
        for (table, mode) in &locks {
            self.note_lock(table, *mode);
        }
        let mut blocking = locks.into_iter().filter(|(_, mode)| mode.blocks_traffic()).peekable();
        if blocking.peek().is_some() {
            self.ask_for_timeout("SET lock_timeout = '2s'");
        }
        let Session { transaction, schema, line, .. } = self.session;
        if let Some(transaction) = transaction {
            for (table, mode) in blocking.map(|(table, mode)| (schema.resolve(&table), mode)) {
                if !transaction.held.iter().any(|(own, held, _)| *own == table && *held >= mode) {
                    transaction.held.push((table, mode, *line));
                }
            }
        }
        self.remarks
    }

    /// It asks once in a script.
    pub fn ask_for_timeout(&mut self, statement: &str) {
        if !self.session.has_lock_timeout() && !std::mem::replace(&mut self.session.was_told_of_timeout, true) {
            self.say(Severity::Note, Rule::NoLockTimeout, "").suggest(&[statement.to_owned()]);
        }
    }

    fn note_lock(&mut self, table: &TableName, mode: Mode) {
        let is_told =
            |remark: &Remark| remark.finding.rule == Rule::IndexNotConcurrent && remark.table.as_ref() == Some(table);
        if self.remarks.iter().any(is_told) {
            return;
        }
        let message = format!("takes the {} lock on `{}`, which blocks {}", mode.name(), shown(table), mode.blocks());
        let remark = self.say(Severity::Note, Rule::TableLock, &message);
        (remark.finding.span, remark.finding.lock, remark.table) = (None, Some(mode.into()), Some(table.clone()));
    }

    /// One ALTER TABLE goes through the rows once, however many of its actions need that.
    fn note_second_pass(&mut self) {
        const PASSES: [Rule; 4] = [Rule::RewritesTable, Rule::VolatileDefault, Rule::SetNotNull, Rule::CopiesTable];
        let remark = self.remarks.iter().find(|remark| PASSES.contains(&remark.finding.rule));
        let Some(name) = remark.and_then(|remark| remark.table.clone()) else { return };
        let table = self.session.schema.resolve(&name);
        match self.session.passes.iter().find(|(own, _)| *own == table) {
            Some((_, line)) => {
                let message = format!("goes through all of `{}` again, as line {line} did", shown(&name));
                self.say(Severity::Note, Rule::RepeatedAlter, &message);
            }
            None => self.session.passes.push((table, self.session.line)),
        }
    }

    /// A slow statement makes a brief lock long, be it an earlier statement's or another action's.
    fn note_held_locks(&mut self) {
        if !self.is_slow {
            return;
        }
        let Session { transaction, schema, line, .. } = &*self.session;
        let own: Vec<_> = self.locks.iter().map(|(table, mode)| (schema.resolve(table), *mode, *line)).collect();
        let is_blamed =
            self.remarks.iter().any(|remark| remark.severity == Severity::Error && remark.finding.lock.is_some());
        let is_told =
            |table: &TableName, mode: Mode| is_blamed && own.iter().any(|(own, held, _)| own == table && *held >= mode);
        let held = transaction.iter().flat_map(|transaction| &transaction.held).chain(&own);
        let untold = held.filter(|(table, mode, _)| mode.blocks_traffic() && !is_told(table, *mode));
        if let Some((table, mode, line)) = untold.min_by_key(|(_, mode, _)| std::cmp::Reverse(*mode)) {
            let (lock, name, blocked) = (mode.name(), excerpt(&table.name), mode.blocks());
            let message = format!(
                "goes through a table's rows while the {lock} lock of line {line} blocks {blocked} on `{name}`"
            );
            self.say(Severity::Error, Rule::LockHeld, &message);
        }
    }
}

/// A table's name, fit for a message.
pub(super) fn shown(table: &TableName) -> String {
    excerpt(&table.to_string())
}
