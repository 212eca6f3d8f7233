//! Changes that are over in a moment, and take away something that clients count on.

use super::{
    Severity,
    cursor::Cursor,
    reviewer::{Reviewer, shown},
};
use crate::{Rule, TableName, finding::excerpt};

/// A warning that is withdrawn if the script puts the thing back, as with `DROP VIEW v; CREATE VIEW v …`.
pub(super) struct Removal {
    /// Such as `view v`.
    thing: String,
    pub line: usize,
    pub message: String,
    pub is_restored: bool,
}

const OBJECTS: &[&str] = &["view", "function", "procedure", "sequence", "trigger", "policy"];

impl Reviewer<'_, '_, '_> {
    pub fn warn_unless_restored(&mut self, rule: Rule, subject: &str, thing: String) {
        if self.session.new_objects.contains(&thing) {
            return;
        }
        let message = self.say(Severity::Warning, rule, subject).finding.message.clone();
        self.session.removals.push(Removal { thing, line: self.session.line, message, is_restored: false });
    }

    pub fn has_dropped(&self, thing: &str) -> bool {
        self.session.removals.iter().any(|removal| removal.thing == thing && !removal.is_restored)
    }

    fn restore(&mut self, thing: &str) {
        let removals = self.session.removals.iter_mut();
        removals.filter(|removal| removal.thing == thing).for_each(|removal| removal.is_restored = true);
    }

    /// `what` is the statements that fail once this one has run.
    pub fn fails_clients(&mut self, table: &TableName, what: &str) {
        if !self.is_alone
            && let Some(remark) = self.about(table, Severity::Warning, Rule::BreaksClients, "")
        {
            remark.hint("change the clients first").finding.message = format!("{what} fail from this moment");
        }
    }

    /// A statement that is not about a table.
    pub fn check_compatibility(&mut self) {
        let mut rest = self.statement;
        if rest.is("create") {
            rest.at = rest.before(OBJECTS).end;
            let kind = rest.name().to_lowercase();
            let may_exist = rest.eat("if not exists") || self.statement.is("create or replace");
            let name = rest.table();
            // pg_dump names their owners with ALTER TABLE.
            if matches!(&*kind, "sequence" | "view") && !may_exist {
                self.session.schema.create(&name).is_complete = false;
            }
            let thing = format!("{kind} {}", name.name);
            self.restore(&thing);
            self.session.new_objects.extend((!may_exist).then_some(thing));
        } else if rest.is_any(&["revoke", "grant"]) {
            self.check_privileges();
        } else if rest.eat_any(&["alter function", "alter procedure", "alter sequence"]) {
            rest.eat("if exists");
            let name = rest.table();
            if rest.has("rename to") || rest.has("set schema") {
                self.say(Severity::Warning, Rule::BreaksClients, &name.to_string());
            } else if rest.has("restart") {
                self.say(Severity::Warning, Rule::SetsSequence, &name.to_string())
                    .hint("make sure that no row has one of the numbers to come");
            }
        }
    }

    /// A GRANT of any privilege on the same thing is taken to make up for a REVOKE.
    fn check_privileges(&mut self) {
        let Some(mut target) = self.statement.after("on").map(|rest| rest.before(&["from", "to"])) else { return };
        target.eat("table");
        let thing = format!("privileges on {}", target.text());
        if self.statement.is("grant") {
            self.restore(&thing);
        } else if !target.is_any(OBJECTS) && !self.is_new(&target.clone().table()) {
            self.warn_unless_restored(Rule::LosesGuarantee, &format!("takes away {}", excerpt(&thing)), thing);
        }
    }

    /// An action of PostgreSQL's ALTER TABLE.
    pub fn check_guarantees(&mut self, table: &TableName, action: Cursor<'_>) {
        let is_switch = action.is_any(&["enable", "disable"]);
        let (thing, is_removed, effect) = match () {
            () if is_switch && action.has("trigger") => {
                ("triggers", action.is("disable"), "leaves triggers switched off on")
            }
            () if is_switch && action.has("row level") => {
                ("policies", action.is("disable"), "stops row-level security on")
            }
            () if action.is_any(&["set logged", "set unlogged"]) => {
                ("log", action.is("set unlogged"), "lets a crash empty")
            }
            () if action.is("replica identity") => {
                ("identity", action.has("nothing"), "keeps logical replication from changing the rows of")
            }
            () => return,
        };
        let thing = format!("{thing} of {}", self.session.schema.resolve(table));
        if !is_removed {
            self.restore(&thing);
        } else if !self.is_new(table) {
            self.warn_unless_restored(Rule::LosesGuarantee, &format!("{effect} `{}`", shown(table)), thing);
        }
        if action.is("enable row level") {
            self.fails_clients(table, &format!("reads and writes of `{}` that no policy allows", shown(table)));
        }
    }
}
