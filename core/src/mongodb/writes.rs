//! The commands that insert, update and delete documents.

use bson::{Bson, Document};

use super::{
    Walker, conditions, malformed,
    values::{is_truthy, whole},
};
use crate::{Action, Match, Rows, Rule, TableName, Write, finding::Stop};

const UPDATE_OPERATORS: &[&str] = &[
    "$set",
    "$unset",
    "$setOnInsert",
    "$inc",
    "$mul",
    "$min",
    "$max",
    "$rename",
    "$currentDate",
    "$push",
    "$addToSet",
    "$pop",
    "$pull",
    "$pullAll",
    "$bit",
];

impl Walker<'_, '_> {
    pub fn write(&mut self, name: &str, command: &mut Document, position: usize) -> Result<(), Stop> {
        let table = TableName::new(None, &self.open(command.get(name))?);
        let list = match name {
            "insert" => "documents",
            "update" => "updates",
            "delete" => "deletes",
            _ => {
                self.statement(&table, name, command, (position, 0), None)?;
                return self.returns(command.get_mut("fields"));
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
                self.written(item.as_document().map(|_| &*item).ok_or_else(shape)?, "");
            } else {
                self.statement(
                    &table,
                    name,
                    item.as_document_mut().ok_or_else(shape)?,
                    (position, index),
                    variables.as_ref(),
                )?;
            }
        }
        if name == "insert" {
            let span = self.span(&table.name);
            let rows = Rows::Listed(items.len() as u64);
            self.report.write(Write::new(table, Action::Insert, rows), None, span);
        }
        Ok(())
    }

    /// One element of `updates` or `deletes`, or a whole `findAndModify`.
    fn statement(
        &mut self,
        table: &TableName,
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
                key if key == change_key && name != "delete" => columns = self.change(value)?,
                "arrayFilters" => {
                    // Their paths start within an array, where only a nested denied field can be.
                    self.hidden_if(key, |path| path.contains('.'));
                    let filters =
                        value.as_array_mut().ok_or_else(|| malformed("`arrayFilters` is an array of filters"))?;
                    self.unhidden(|walker| filters.iter_mut().try_for_each(|filter| walker.filter(filter)))?;
                }
                "c" => self.data(value),
                "multi" | "upsert" | "limit" | "remove" | "new" | "fields" => {}
                _ => self.option(key, value)?,
            }
        }
        let flag = |key: &str| statement.get(key).is_some_and(is_truthy);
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
        let filter = statement.get_document(filter_key).cloned().unwrap_or_default();
        let condition = conditions::of_filter(&filter);
        let own = ["collation", "hint", "let"]
            .into_iter()
            .filter_map(|key| Some((key.to_owned(), statement.get(key)?.clone())));
        let options = own.chain(variables.map(|variables| ("let".to_owned(), variables.clone()))).collect();
        let sort = statement.get_document("sort").ok().cloned();
        let rows = Rows::Matched(Match {
            command,
            statement: position,
            filter,
            single,
            upsert: flag("upsert"),
            sort,
            options,
        });
        let write = Write {
            assignments: Vec::new(),
            can_pin: false,
            ignores_errors: false,
            replaces: false,
            can_return: false,
            table: table.clone(),
            action: if deletes { Action::Delete } else { Action::Update },
            columns,
            only: false,
            rows,
        };
        let span = if command == 0 && position == 0 { self.span(&table.name) } else { None };
        self.report.write(write, Some((&condition, conditions::DOCUMENT)), span);
        Ok(())
    }

    /// Update operators, a pipeline or a whole new document. Gives the fields that operators name.
    fn change(&mut self, change: &mut Bson) -> Result<Vec<String>, Stop> {
        let operators = match change {
            Bson::Document(operators) if operators.keys().any(|key| key.starts_with('$')) => operators,
            Bson::Document(_) => {
                self.data(change);
                self.whole_document("a replacement");
                return Ok(Vec::new());
            }
            // A stage can drop or overwrite a field without reading it.
            Bson::Array(stages) => {
                let before = self.hidden.clone();
                for (name, body) in stages.iter().filter_map(Bson::as_document).flatten() {
                    if matches!(name.as_str(), "$set" | "$addFields") {
                        self.written(body, "")
                    } else {
                        self.whole_document(name)
                    }
                }
                self.pipeline(stages)?;
                self.hidden = before;
                return Ok(Vec::new());
            }
            _ => return Err(malformed("an update is a document or a pipeline")),
        };
        let mut columns = Vec::new();
        for (operator, fields) in operators.iter_mut() {
            let (true, Bson::Document(fields)) = (UPDATE_OPERATORS.contains(&operator.as_str()), fields) else {
                self.fact(Rule::UnknownFunction, operator);
                continue;
            };
            for (path, value) in fields.iter_mut() {
                self.field(path);
                columns.push(path.clone());
                match (operator.as_str(), &*value) {
                    ("$rename", Bson::String(target)) => self.field(target),
                    ("$pull", _) if self.parameter(value).is_some() => self.condition(value)?,
                    ("$pull", Bson::Document(_)) => self.element_filter(value)?,
                    ("$push" | "$addToSet", _) => self.bind(value, |literal| bson::bson!({ "$each": [literal] })),
                    _ => {}
                }
                self.data(value);
            }
        }
        Ok(columns)
    }
}
