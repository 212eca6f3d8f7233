//! Commands that create, change or drop collections and indexes.

use bson::{Bson, Document};

use super::{Walker, malformed, values::is_truthy};
use crate::{Rule, TableName, finding::Stop, rules::Object};

impl Walker<'_, '_> {
    /// Reports on the command, and says whether it is one of these.
    pub fn schema_change(&mut self, name: &str, command: &mut Document) -> Result<bool, Stop> {
        let span = self.span(name);
        match name {
            "create" | "collMod" => self.define_collection(name, command)?,
            "createIndexes" => self.create_indexes(command)?,
            "createSearchIndexes" | "updateSearchIndex" => {
                self.open(command.get(name))?;
                self.report.fact(Rule::ChangesSchema, &format!("`{name}`"), span);
            }
            "drop" => {
                let collection = self.open(command.get(name))?.name;
                self.report.destroy(Rule::DropsObject, &[Object::new("collection", &collection)], false, span);
                self.report.lose(TableName::new(None, &collection));
            }
            "dropIndexes" | "deleteIndexes" | "dropSearchIndex" => {
                self.open(command.get(name))?;
                let index = command.get_str("index").or(command.get_str("name")).unwrap_or_default();
                self.report.destroy(Rule::DropsObject, &[Object::new("index", index)], false, span);
            }
            "convertToCapped" => {
                let collection = self.open(command.get(name))?.name;
                self.expires(&collection, name);
            }
            "renameCollection" => self.rename(command)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn expires(&mut self, collection: &str, key: &str) {
        self.report.grave_fact(Rule::ExpiresDocuments, collection, self.span(key), "expire documents");
        if self.report.plan().lost.is_empty() {
            self.report.lose(TableName::new(None, collection));
        }
    }

    fn define_collection(&mut self, name: &str, command: &mut Document) -> Result<(), Stop> {
        let collection = self.open(command.get(name))?.name;
        self.report.fact(Rule::ChangesSchema, &format!("`{name}`"), self.span(name));
        self.sample = None;
        if let Some(validator) = command.get_mut("validator") {
            self.filter(validator)?;
        }
        // A new collection has no documents to lose.
        let index = command.get_document("index").ok();
        let keys = command.keys().chain(index.into_iter().flat_map(Document::keys));
        for key in keys.filter(|key| {
            name == "collMod" && matches!(key.as_str(), "expireAfterSeconds" | "cappedSize" | "cappedMax")
        }) {
            self.expires(&collection, key);
        }
        if command.contains_key("viewOn") || command.contains_key("pipeline") {
            self.open(command.get("viewOn"))?;
            command.get_array_mut("pipeline").map_or(Ok(()), |stages| self.pipeline(stages))?;
            self.whole_document("viewOn");
            if name == "collMod" {
                self.report.alter(Rule::ReplacesObject, &Object::new("view", collection), self.span("viewOn"));
            }
        }
        Ok(())
    }

    fn create_indexes(&mut self, command: &mut Document) -> Result<(), Stop> {
        let collection = self.open(command.get("createIndexes"))?.name;
        // An index may be made for a field that no document has yet.
        self.sample = None;
        self.report.fact(
            Rule::ChangesSchema,
            "`createIndexes`",
            self.span("createIndexes").or(self.span("createIndex")),
        );
        let shape = || malformed("`indexes` is an array of documents such as `{key: {age: 1}, name: \"age_1\"}`");
        for index in command.get_array_mut("indexes").map_err(|_| shape())? {
            for (key, value) in index.as_document_mut().ok_or_else(shape)?.iter_mut() {
                match key.as_str() {
                    "key" => self.sort(value),
                    "partialFilterExpression" => self.filter(value)?,
                    "expireAfterSeconds" => self.expires(&collection, key),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn rename(&mut self, command: &Document) -> Result<(), Stop> {
        let is_relative = self.report.plan().relative_names;
        let parts = |key: &str| {
            let name = command.get_str(key).ok();
            let parts =
                if is_relative { name.map(|name| ("", name)) } else { name.and_then(|name| name.split_once('.')) };
            parts.ok_or_else(|| malformed("`renameCollection` and `to` take names such as `shop.orders`"))
        };
        let ((database, old), (new_database, new)) = (parts("renameCollection")?, parts("to")?);
        let is_elsewhere =
            !is_relative && self.report.rules.access.default_schema().is_some_and(|connected| connected != database);
        if database != new_database || is_elsewhere {
            self.fact(Rule::RemoteAccess, new_database);
        }
        self.open(Some(&Bson::from(new)))?;
        self.open(Some(&Bson::from(old)))?;
        // Under a new name, its denied fields would be open.
        self.whole_document("renameCollection");
        let span = self.span("renameCollection");
        if command.get("dropTarget").is_some_and(is_truthy) {
            self.report.destroy(Rule::DropsObject, &[Object::new("collection", new)], false, span);
            self.report.lose(TableName::new(None, new));
        }
        self.report.alter(Rule::Renames, &Object::new("collection", old), span);
        Ok(())
    }
}
