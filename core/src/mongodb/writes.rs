//! The commands that insert, update and delete documents.

use bson::{Bson, Document};

use super::{
    Walker, conditions, malformed,
    sources::Source,
    values::{is_truthy, whole},
};
use crate::{Action, Match, Rows, TableName, Write, finding::Stop};

impl Walker<'_, '_> {
    pub fn write(&mut self, name: &str, command: &mut Document, position: usize) -> Result<(), Stop> {
        let source = self.open(command.get(name))?;
        self.writes_to(&source);
        let list = match name {
            "insert" => "documents",
            "update" => "updates",
            "delete" => "deletes",
            _ => {
                self.statement(&source, name, command, (position, 0), None)?;
                return self.returns_written(command);
            }
        };
        for (key, value) in command.iter_mut().skip(1).filter(|(key, _)| *key != list) {
            self.option(key, value)?;
        }
        let variables = command.get("let").cloned();
        let shape = || malformed(&format!("`{list}` is an array of at least one document"));
        let items = command.get_array_mut(list).ok().filter(|items| !items.is_empty()).ok_or_else(shape)?;
        for (index, item) in items.iter_mut().enumerate() {
            if name == "insert" {
                self.data(item);
                self.refuse_mask_as_value(item);
                self.new_document(&source, item.as_document_mut().ok_or_else(shape)?);
            } else {
                self.statement(
                    &source,
                    name,
                    item.as_document_mut().ok_or_else(shape)?,
                    (position, index),
                    variables.as_ref(),
                )?;
            }
        }
        if name == "insert" {
            let (table, span) = (TableName::new(None, &source.name), self.span(&source.name));
            let rows = Rows::Listed(items.len() as u64);
            self.report.write(Write::new(table, Action::Insert, rows), None, span);
        }
        Ok(())
    }

    /// One element of `updates` or `deletes`, or a whole `findAndModify`.
    fn statement(
        &mut self,
        source: &Source,
        name: &str,
        statement: &mut Document,
        (command, position): (usize, usize),
        variables: Option<&Bson>,
    ) -> Result<(), Stop> {
        let is_listed = matches!(name, "update" | "delete");
        let (filter_key, change_key) = if is_listed { ("q", "u") } else { ("query", "update") };
        let mut columns = Vec::new();
        for (key, value) in statement.iter_mut().skip(usize::from(!is_listed)) {
            match key.as_str() {
                key if key == filter_key => self.filter(value)?,
                key if key == change_key && name != "delete" => columns = self.change(source, value)?,
                "c" => {
                    self.data(value);
                    self.refuse_mask_as_value(value);
                }
                "arrayFilters" | "multi" | "upsert" | "limit" | "remove" | "new" | "fields" => {}
                _ => self.option(key, value)?,
            }
        }
        if let Some(filters) = statement.get_mut("arrayFilters") {
            self.trusting(|walker| walker.array_filters(filters, &columns))?;
        }
        let flag = |key: &str| statement.get(key).is_some_and(is_truthy);
        let upsert = flag("upsert");
        let deletes = name == "delete" || !is_listed && flag("remove");
        let single = match name {
            "update" => !flag("multi"),
            "delete" => {
                statement
                    .get("limit")
                    .and_then(whole)
                    .filter(|limit| matches!(limit, 0 | 1))
                    .ok_or_else(|| malformed("a delete's `limit` is 0 for all, or 1"))?
                    == 1
            }
            _ => true,
        };
        if is_listed && !statement.contains_key(filter_key) || deletes == statement.contains_key(change_key) {
            return Err(malformed(&format!(
                "`{name}` needs a filter in `{filter_key}`, and either removes or has `{change_key}`"
            )));
        }
        if !upsert {
            self.check_collection(&source.name);
        }
        let mut filter = statement.get_document(filter_key).cloned().unwrap_or_default();
        // The tenant's filter is not the caller's, and so bounds nothing.
        let condition = conditions::of_filter(&filter);
        if let Some(owned) = Self::owned(self.tenant, source) {
            if upsert && !owned.agrees_with(&filter) {
                self.refuse_other_tenant("the upsert's filter names another tenant", "upsert");
            }
            owned.restrict(&mut filter);
            statement.insert(filter_key, &filter);
        }
        let own = ["collation", "hint", "let"]
            .into_iter()
            .filter_map(|key| Some((key.to_owned(), statement.get(key)?.clone())));
        let options = own.chain(variables.map(|variables| ("let".to_owned(), variables.clone()))).collect();
        let sort = statement.get_document("sort").ok().cloned();
        let rows = Rows::Matched(Match { command, statement: position, filter, single, upsert, sort, options });
        let write = Write {
            assignments: Vec::new(),
            can_pin: false,
            ignores_errors: false,
            replaces: false,
            can_return: false,
            table: TableName::new(None, &source.name),
            action: if deletes { Action::Delete } else { Action::Update },
            columns,
            only: false,
            rows,
        };
        let span = if command == 0 && position == 0 { self.span(&source.name) } else { None };
        self.report.write(write, Some((&condition, conditions::DOCUMENT)), span);
        Ok(())
    }
}
