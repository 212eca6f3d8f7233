//! Opens the collections that a command names, and follows views to the collections behind them.

use bson::{Bson, Document, doc};
use serde_json::Value as Json;

use super::{
    Walker,
    fields::{Fields, Governed, State},
    malformed,
    parser::Parser,
};
use crate::{
    FieldPath, Finding, Inputs, Rule, TableName,
    catalog::{Coverage, Index, Table},
    finding::Stop,
};

/// The server's own limit on views of views.
const MAX_VIEW_DEPTH: usize = 20;

/// Views that each look up the next twice would take time without end.
const MOST_VIEWS: usize = 1000;

/// Where documents come from.
#[derive(Default)]
pub(super) struct Source {
    pub name: String,
    pub tenancy: Tenancy,
}

impl Source {
    pub fn is_inlined(&self) -> bool {
        matches!(self.tenancy, Tenancy::Inlined(_))
    }
}

/// How a source is held to the caller's tenant.
#[derive(Default)]
pub(super) enum Tenancy {
    /// The policy has no tenants, or the source is refused.
    #[default]
    None,
    Shared,
    /// This field holds the tenant.
    Field(String),
    /// It is a view, which runs as its definition with each collection filtered.
    Inlined(Inlined),
}

pub(super) struct Inlined {
    pub collection: String,
    /// The field that holds the tenant there.
    pub field: Option<String>,
    pub stages: Vec<Bson>,
    pub collation: Document,
}

/// The view whose definition is being walked.
pub(super) struct View {
    pub name: String,
    depth: usize,
    /// `access.tables` names it, so only denials close what is behind it.
    is_listed: bool,
    /// Its collections are filtered, since no rule names the view itself.
    filters_tenants: bool,
    /// Its definition does something that a caller could not.
    pub is_closed: bool,
}

impl Walker<'_, '_> {
    /// Reports the collection that a command names, and takes up its governed fields.
    pub fn open(&mut self, name: Option<&Bson>) -> Result<Source, Stop> {
        let name = name.and_then(Bson::as_str).filter(|name| !name.is_empty() && !name.contains(['\0', '$']));
        let name = name.ok_or_else(|| malformed("a collection's name is a string, without `$`"))?;
        let rules = self.report.rules;
        let is_refused = rules.access.refusal(None, name).is_some();
        match &mut self.view {
            Some(view) => {
                view.is_closed |= is_refused && (!view.is_listed || rules.access.denies_table(None, name));
                self.report.consult(TableName::new(None, name));
            }
            None => self.report.table(None, name, if is_refused { self.span(name) } else { None }),
        }
        let table = rules.known.table(None, name);
        let mut source = Source { name: name.to_owned(), tenancy: Tenancy::None };
        self.fields.clear();
        if rules.policy.restricts_data() {
            let filters_tenants = self.view.as_ref().is_none_or(|view| view.filters_tenants);
            let named = self.named_tenancy(name);
            let is_ruled = rules.policy.tenancy.is_none() || !filters_tenants || named.is_some();
            let view = table.filter(|table| table.is_view());
            let inlined = view.and_then(|view| self.follow(view, !is_ruled));
            source.tenancy = match (named, inlined) {
                (Some(named), _) if filters_tenants => named,
                _ if is_ruled => Tenancy::None,
                (_, Some(inlined)) => Tenancy::Inlined(inlined),
                (_, None) if view.is_some() => Tenancy::None,
                (_, None) => self.usual_tenancy(name, table),
            };
            let own = self.governed_in(name, table);
            self.add_fields(own);
            if self.first_governed.is_none() {
                self.first_governed = self.fields.first().cloned();
            }
        }
        self.table = table;
        self.sample = table.filter(|_| rules.known.coverage == Coverage::Saved && self.view.is_none());
        Ok(source)
    }

    /// The same, for a command that would find nothing if the collection is missing.
    pub fn open_existing(&mut self, name: Option<&Bson>) -> Result<Source, Stop> {
        let source = self.open(name)?;
        self.check_collection(&source.name);
        Ok(source)
    }

    /// The collection that a stage names, as a string or as `{db, coll}`.
    pub fn collection_of<'b>(&mut self, name: &'b Bson) -> Option<&'b Bson> {
        let Bson::Document(parts) = name else { return Some(name) };
        let connected = self.report.rules.access.default_schema();
        if let Some(database) = parts.get("db").filter(|name| name.as_str().is_none_or(|name| Some(name) != connected))
        {
            self.fact(Rule::RemoteAccess, database.as_str().unwrap_or("db"));
        }
        parts.get("coll")
    }

    fn governed_in(&self, name: &str, table: Option<&Table>) -> Fields {
        let access = &self.report.rules.access;
        let masked = access.masked_columns(None, name).filter(|_| !self.report.caller.unmasked);
        let masked = masked
            .map(|(rule, mask)| (rule, if self.report.applies_masks() { State::Masked(mask) } else { State::Denied }));
        let governed = |(rule, state): (&str, State)| {
            let path = FieldPath::of_rule(rule);
            let columns = table.map_or(&[][..], |table| &table.columns);
            let is_likely = columns.is_empty() || columns.iter().any(|column| path.covers(&column.name));
            Governed { state, is_likely, ..Governed::denied(name, rule, path) }
        };
        access.denied_columns(None, name).map(|rule| (rule, State::Denied)).chain(masked).map(governed).collect()
    }

    /// Leaves in `fields` what the view's documents hold, and gives its definition as it would have to run.
    fn follow(&mut self, table: &Table, filters_tenants: bool) -> Option<Inlined> {
        let name = &table.name.name;
        let depth = self.view.as_ref().map_or(0, |outer| outer.depth + 1);
        let is_listed = self.report.rules.access.lists_table(&table.name);
        let is_listed = is_listed || self.view.as_ref().is_some_and(|outer| outer.is_listed);
        // The operator vouches for a view that the login may not look into.
        if table.definition.is_none() && is_listed && !filters_tenants {
            return None;
        }
        self.views_followed += 1;
        let view = View { name: name.clone(), depth, is_listed, filters_tenants, is_closed: false };
        let outer = self.view.replace(view);
        let (params, variables) = (self.params.take(), std::mem::take(&mut self.variables));
        let is_bounded = depth < MAX_VIEW_DEPTH && self.views_followed <= MOST_VIEWS;
        let inlined = match &table.definition {
            Some(definition) if is_bounded => self.as_stored(|walker| walker.definition(definition)).ok(),
            _ => None,
        };
        (self.params, self.variables) = (params, variables);
        let is_closed = std::mem::replace(&mut self.view, outer).is_some_and(|view| view.is_closed);
        if is_closed || inlined.is_none() {
            let (rule, hint) = if filters_tenants {
                (Rule::NoTenantRule, "read its collections, or have the operator name it under `tenancy`")
            } else {
                (Rule::DeniedTable, "read the collections that are open instead")
            };
            let message = format!("the view `{}` cannot be held to the policy", crate::finding::excerpt(name));
            self.refuse(Finding::worded(rule, message, self.span(name)).hinting(hint));
            return None;
        }
        // A finding must not name what is behind the view.
        for field in &mut self.fields {
            field.collection.clone_from(name);
            field.rule = field.path.spelling().unwrap_or_else(|| field.rule.clone());
        }
        inlined
    }

    fn definition(&mut self, text: &str) -> Result<Inlined, Stop> {
        let Bson::Document(mut command) = Parser::new(text, Inputs::default()).value()? else {
            return Err(malformed("a view's definition is a command"));
        };
        let source = self.open(command.get("aggregate"))?;
        let Some(Bson::Array(mut stages)) = command.remove("pipeline") else {
            return Err(malformed("a view's definition has a pipeline"));
        };
        self.pipeline(&mut stages)?;
        // A view does not take its collection's collation.
        let collation = command.get_document("collation").map_or_else(|_| doc! { "locale": "simple" }, Clone::clone);
        let field = match &source.tenancy {
            Tenancy::Field(field) => Some(field.clone()),
            Tenancy::Inlined(view) => view.field.clone(),
            Tenancy::None | Tenancy::Shared => None,
        };
        Ok(Inlined { collection: self.confine(source, &mut stages), field, stages, collation })
    }

    /// Something reads the index that `is_used` picks out. Without knowing its keys, that could be any field.
    pub fn reads_index(&mut self, word: &str, is_used: impl Fn(&Index) -> bool) {
        if self.fields.is_empty() {
            return;
        }
        let used: Vec<_> = self.table.iter().flat_map(|table| &table.indexes).filter(|index| is_used(index)).collect();
        let is_read = |field: &&Governed| {
            let mut paths = used.iter().flat_map(|index| &index.keys).map(|key| indexed_path(key));
            used.is_empty()
                || paths.any(|path| path.contains("$**") || !field.path.from(path).is_apart())
                || used.iter().any(|index| may_select_by(index, field))
        };
        let read: Fields = self.fields.iter().filter(is_read).cloned().collect();
        self.as_stored(|walker| walker.computes_from(&read, word));
    }

    /// A hint names an index by its keys. A partial one gives only the documents that pass its filter.
    pub fn reads_partial_index(&mut self, word: &str, keys: &Document) {
        let has_keys = |index: &&Index| index.keys.iter().map(|key| indexed_path(key)).eq(keys.keys());
        let used: Vec<_> = self.table.iter().flat_map(|table| &table.indexes).filter(has_keys).collect();
        let is_read = |field: &&Governed| used.iter().any(|index| may_select_by(index, field));
        let read: Fields = self.fields.iter().filter(is_read).cloned().collect();
        self.as_stored(|walker| walker.computes_from(&read, word));
    }

    /// Something gives the keys of whichever index the server chose, which outlast any stage.
    pub fn reads_index_keys(&mut self, word: &str) {
        let first = self.first_governed.clone();
        self.as_stored(|walker| walker.computes_from(first.as_slice(), word));
    }
}

/// Whether an index is partial, and its filter could name a field or a document that holds it.
fn may_select_by(index: &Index, field: &Governed) -> bool {
    fn names(filter: &Json, field: &Governed) -> bool {
        match filter {
            Json::Array(filters) => filters.iter().any(|filter| names(filter, field)),
            Json::Object(tests) => tests.iter().any(|(path, test)| match path.starts_with('$') {
                true => names(test, field),
                false => !field.path.from(path).is_apart(),
            }),
            _ => false,
        }
    }
    let filter = index.predicate.as_deref().map(serde_json::from_str);
    filter.is_some_and(|filter| filter.map_or(true, |filter| names(&filter, field)))
}

/// The catalog writes a key of a special kind as a call: `text(title)`.
fn indexed_path(key: &str) -> &str {
    key.strip_suffix(')').and_then(|call| call.split_once('(')).map_or(key, |(_, path)| path)
}
