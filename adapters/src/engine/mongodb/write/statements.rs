//! The statements of a write, taken from its plan and its commands.

use std::collections::HashSet;

use bson::{Bson, Document, doc};
use sandal_core::{Action, Match, Plan, Rows};

use super::super::name_of;
use crate::{Error, Result};

pub(super) enum Statement<'a> {
    /// An `insert` command.
    Insert(&'a Document),
    Change(Change<'a>),
}

/// One update or delete.
pub(super) struct Change<'a> {
    pub command: &'a Document,
    /// Its element of `updates` or `deletes`, or the whole `findAndModify`.
    own: &'a Document,
    pub matched: &'a Match,
    /// Operators, a pipeline or a whole document. A delete has none.
    pub update: Option<&'a Bson>,
}

/// None, if the plan has a write whose documents no read can tell.
pub(super) fn of<'a>(plan: &'a Plan, commands: &'a [Document]) -> Result<Option<Vec<Statement<'a>>>> {
    let mut inserts = commands.iter().filter(|command| name_of(command) == "insert");
    let mut statements = Vec::new();
    for write in &plan.writes {
        let statement = match &write.rows {
            Rows::Listed(_) => inserts.next().map(Statement::Insert),
            Rows::Matched(matched) => Change::new(commands, matched, write.action).map(Statement::Change),
            _ => return Ok(None),
        };
        statements.push(statement.ok_or_else(|| Error::argument("the write's plan does not fit its commands"))?);
    }
    Ok(Some(statements))
}

impl Statement<'_> {
    /// Whether its failure ends the batch.
    pub fn is_ordered(&self) -> bool {
        let (Self::Insert(command) | Self::Change(Change { command, .. })) = self;
        command.get_bool("ordered").unwrap_or(true)
    }
}

impl<'a> Change<'a> {
    fn new(commands: &'a [Document], matched: &'a Match, action: Action) -> Option<Self> {
        let command = commands.get(matched.command)?;
        let own = match list_of(command) {
            Some(list) => command.get_array(list).ok()?.get(matched.statement)?.as_document()?,
            None => command,
        };
        let update = if action == Action::Delete { None } else { own.get("u").or(own.get("update")) };
        Some(Self { command, own, matched, update })
    }

    pub fn operators(&self) -> Option<&'a Document> {
        self.update?.as_document().filter(|update| update.keys().any(|key| key.starts_with('$')))
    }

    /// Each operator, with a path that it changes and its argument for that.
    pub fn assignments(&self) -> impl Iterator<Item = (&'a str, &'a str, &'a Bson)> + use<'a> {
        self.operators().into_iter().flatten().flat_map(|(operator, fields)| {
            fields.as_document().into_iter().flatten().map(|(path, value)| (operator.as_str(), path.as_str(), value))
        })
    }

    /// The paths that it overwrites in a document that is there, unless that can be any.
    pub fn assigned(&self) -> Option<Vec<&'a str>> {
        let mut paths = Vec::new();
        match self.update {
            None => {}
            Some(Bson::Array(stages)) => {
                for (name, body) in stages.iter().filter_map(Bson::as_document).flatten() {
                    match (name.as_str(), body) {
                        ("$set" | "$addFields", Bson::Document(fields)) => {
                            paths.extend(fields.keys().map(String::as_str))
                        }
                        ("$unset", Bson::String(path)) => paths.push(path),
                        ("$unset", Bson::Array(all)) => paths.extend(all.iter().filter_map(Bson::as_str)),
                        _ => return None,
                    }
                }
            }
            Some(_) => {
                self.operators()?;
                for (operator, path, value) in self.assignments().filter(|(operator, ..)| *operator != "$setOnInsert") {
                    paths.push(path.split_once(".$").map_or(path, |(array, _)| array));
                    paths.extend(value.as_str().filter(|_| operator == "$rename"));
                }
            }
        }
        Some(paths)
    }

    /// The paths that it overwrites or computes from, unless that can be any.
    pub fn relied_on(&self) -> Option<Vec<&'a str>> {
        fn add_read<'a>(expression: &'a Bson, paths: &mut Vec<&'a str>) -> Option<()> {
            match expression {
                Bson::String(text) if text.starts_with("$$ROOT") || text.starts_with("$$CURRENT") => return None,
                Bson::String(text) if !text.starts_with("$$") => paths.extend(text.strip_prefix('$')),
                Bson::Array(items) => items.iter().try_for_each(|item| add_read(item, paths))?,
                Bson::Document(fields) if fields.contains_key("$getField") => return None,
                Bson::Document(fields) => fields.values().try_for_each(|value| add_read(value, paths))?,
                _ => {}
            }
            Some(())
        }
        let mut paths = self.assigned()?;
        if let Some(pipeline @ Bson::Array(_)) = self.update {
            add_read(pipeline, &mut paths)?;
        }
        Some(paths)
    }

    /// Whether its filter may read any of these top-level fields. An empty name stands for any.
    pub fn mentions(&self, fields: &HashSet<String>) -> bool {
        !fields.is_empty() && {
            let filter = self.matched.filter.to_string();
            filter.contains("$$ROOT") || fields.iter().any(|field| filter.contains(field))
        }
    }

    /// The variables that its update can use.
    pub fn variables(&self) -> Document {
        let mut variables = self.matched.options.get_document("let").cloned().unwrap_or_else(|_| Document::new());
        let constants = self.own.get_document("c").into_iter().flatten();
        variables.extend(constants.map(|(name, value)| (name.clone(), doc! { "$literal": value }.into())));
        variables
    }

    /// A read of the documents that it selects, in its own order.
    pub fn find(&self, collection: &str, limit: Option<u64>) -> Document {
        let mut find = doc! { "find": collection, "filter": &self.matched.filter };
        find.extend(self.matched.sort.iter().map(|sort| ("sort".to_owned(), sort.into())));
        find.extend(self.matched.options.clone());
        if let Some(limit) = limit {
            find.insert("limit", i64::try_from(limit).unwrap_or(i64::MAX));
        }
        if !self.matched.single {
            find.insert("batchSize", i32::MAX);
        }
        find
    }

    pub fn count(&self, collection: &str) -> Document {
        let stages = [doc! { "$match": &self.matched.filter }, doc! { "$count": "n" }];
        let mut count = doc! { "aggregate": collection, "pipeline": stages.to_vec(), "cursor": {} };
        count.extend(self.matched.options.clone());
        count
    }

    /// Its command, with no other statement in it.
    pub fn alone(&self) -> Document {
        self.command_for(self.own.clone())
    }

    /// The same, changing only documents that pass `only`, and inserting none.
    pub fn narrowed(&self, only: Document) -> Document {
        let mut own = self.own.clone();
        own.remove("upsert");
        let key = if list_of(self.command).is_some() { "q" } else { "query" };
        own.insert(key, doc! { "$and": [&self.matched.filter, only] });
        self.command_for(own)
    }

    /// The same for an upsert that selects nothing. If a document has come to match, it changes that one alone.
    pub fn inserting(&self) -> Document {
        let mut own = self.own.clone();
        own.remove("multi");
        self.command_for(own)
    }

    fn command_for(&self, own: Document) -> Document {
        let Some(list) = list_of(self.command) else { return own };
        let mut command = without(self.command, list);
        command.insert(list, vec![own]);
        command
    }
}

/// A copy of a command, but for a field that may be large.
pub(super) fn without(command: &Document, field: &str) -> Document {
    command.iter().filter(|(key, _)| *key != field).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn list_of(command: &Document) -> Option<&'static str> {
    match name_of(command) {
        "update" => Some("updates"),
        "delete" => Some("deletes"),
        _ => None,
    }
}
