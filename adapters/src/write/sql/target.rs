//! The table whose rows a write changes, which may stand behind a view.

use sandal_core::Write;
use sandal_core::catalog::{OnChange, Table};

use super::SqlWriter;
use super::trace::position;

pub(super) struct Target<'a> {
    /// The table or view that the statement names.
    pub named: &'a Table,
    /// The table that holds the rows. For a view whose triggers do the work, or that hides it, it is the view.
    pub table: &'a Table,
    /// Through a view: each of its columns that is one of the table's, and that one's name.
    renamed: Option<Vec<(String, String)>>,
}

impl Target<'_> {
    pub fn is_through_view(&self) -> bool {
        self.renamed.is_some()
    }

    pub fn can_be_listed(&self) -> bool {
        let has_key = |key: &[String]| key.iter().all(|column| self.name_of(column).is_some());
        let key_is_shown = !self.is_through_view() || self.table.unique_keys().next().is_some_and(has_key);
        !self.table.is_view() && !self.table.has_rules && !self.table.columns.is_empty() && key_is_shown
    }

    /// The position in the table of a column that the statement names.
    pub fn position(&self, name: &str) -> Option<usize> {
        match &self.renamed {
            None => position(self.table, name),
            Some(renamed) => {
                let name = &self.named.column(name)?.name;
                position(self.table, &renamed.iter().find(|(shown, _)| shown.eq_ignore_ascii_case(name))?.1)
            }
        }
    }

    /// What the statement calls a column of the table, if it can name it.
    pub fn name_of<'s>(&'s self, column: &'s str) -> Option<&'s str> {
        match &self.renamed {
            None => Some(column),
            Some(renamed) => {
                renamed.iter().find(|(_, own)| own.eq_ignore_ascii_case(column)).map(|(shown, _)| &**shown)
            }
        }
    }

    /// The table's names for the columns that a write assigns.
    pub fn assigned(&self, write: &Write) -> Vec<String> {
        let columns = write.columns.iter().filter_map(|name| self.table.columns.get(self.position(name)?));
        columns.map(|column| column.name.clone()).collect()
    }
}

/// Whether a foreign key changes the rows that refer, instead of refusing.
pub(super) fn acts(rule: OnChange) -> bool {
    !matches!(rule, OnChange::NoAction | OnChange::Restrict)
}

impl<'a> SqlWriter<'a> {
    /// It is unset for a table that does not exist yet.
    pub(super) fn target(&self, write: &Write) -> Option<Target<'a>> {
        let named: &Table = self.survey.get(&write.table)?;
        let mut target = Target { named, table: named, renamed: None };
        while target.table.is_view() && target.table.triggers.is_empty() && !target.table.has_rules {
            let Some(base) = self.lens.guard.base_of_view(&target.table.name) else { break };
            let Some(table) = self.survey.get(&base.table) else { break };
            let shown = |(inner, own): &(String, String)| Some((target.name_of(inner)?.to_owned(), own.clone()));
            target = Target { named, table, renamed: Some(base.columns.iter().filter_map(shown).collect()) };
        }
        Some(target)
    }

    /// Every table that foreign keys can change, starting from this one.
    pub(super) fn cascades_from(&self, table: &'a Table) -> Vec<&'a Table> {
        let (mut reached, mut unfollowed) = (Vec::<&Table>::new(), vec![table]);
        while let Some(parent) = unfollowed.pop() {
            for key in self.survey.keys_to(parent).into_iter().filter(|key| acts(key.on_delete) || acts(key.on_update))
            {
                let Some(child) = self.survey.get(&key.child) else { continue };
                if reached.iter().all(|known| known.name != child.name) {
                    reached.push(child);
                    unfollowed.push(child);
                }
            }
        }
        reached
    }
}
