//! The part of a catalog that a guard opens to its caller.

use std::collections::{BTreeSet, HashMap};

use bson::doc;
use sandal_core::catalog::{self, Identity, OnChange, Shows};
use sandal_core::{Catalog, Dialect, Guard, Inputs, Mask, Output, Ownership, Rule, Show, TableName, Verdict};

use super::{Field, ForeignKey, Index, Schema, Table, TableKind};

/// Stands for an expression that names a closed column.
const EXPRESSION: &str = "(expression)";

impl Schema {
    pub(crate) fn of(catalog: &Catalog, guard: &Guard) -> Self {
        let open: Vec<_> = catalog.tables.iter().filter_map(|table| Open::new(table, guard)).collect();
        let by_name: HashMap<_, _> = open.iter().map(|table| (&table.table.name, table)).collect();
        Self {
            server: catalog.server.version.clone(),
            tables: open.iter().map(|table| table.listed(&by_name)).collect(),
            functions: functions(catalog, guard),
        }
    }
}

/// A table that the caller may use.
struct Open<'a> {
    table: &'a catalog::Table,
    guard: &'a Guard,
    /// What the rules make of a MongoDB collection's documents, which for a view only a check can tell.
    read: Option<Verdict>,
    /// The names of its closed columns, in lower case.
    closed: Vec<String>,
}

impl<'a> Open<'a> {
    fn new(table: &'a catalog::Table, guard: &'a Guard) -> Option<Self> {
        let is_shadow = matches!(table.shows, Some(Shows::AnythingOf(_))) && table.kind != catalog::TableKind::Virtual;
        if table.is_ungranted || table.is_partition || is_shadow || table.kind == catalog::TableKind::Sequence {
            return None;
        }
        let read = (guard.dialect() == Dialect::Mongodb)
            .then(|| guard.check_document(&doc! { "find": &table.name.name }, Inputs::default()));
        let closes = |rule| matches!(rule, Rule::DeniedTable | Rule::ClosedCatalog | Rule::NoTenantRule);
        let is_open = match &read {
            Some(read) => !read.findings.iter().any(|finding| closes(finding.rule)),
            None => guard.allows_table(&table.name) && guard.ownership(&table.name) != Some(Ownership::NoRule),
        };
        let mut open = Self { table, guard, read, closed: Vec::new() };
        let closed = table.columns.iter().filter(|column| column.is_ungranted || !open.allows(&column.name));
        let closed = closed.map(|column| column.name.to_lowercase());
        // A sample can lack a field that an index or a validator names.
        let ruled = open.read.iter().flat_map(|read| &read.plan().withheld).map(|path| path.stem().to_lowercase());
        open.closed = closed.chain(ruled).filter(|name| !name.is_empty()).collect();
        is_open.then_some(open)
    }

    fn allows(&self, column: &str) -> bool {
        match &self.read {
            Some(read) => !read.plan().withheld.iter().any(|path| path.covers(column)),
            None => self.guard.allows_column(&self.table.name, column),
        }
    }

    fn mask_of(&self, column: &str) -> Option<Mask> {
        let Some(read) = &self.read else { return self.guard.mask_of(&self.table.name, column) };
        let masks = read.plan().masks.iter();
        let own = masks.filter(|masked| matches!(&masked.output, Output::Path(path) if path.covers(column)));
        own.map(|masked| masked.mask).reduce(|one, other| Mask {
            show: if one.show == other.show { one.show } else { Show::Hidden },
            lookup: one.lookup && other.lookup,
        })
    }

    /// Whether a name or an expression names no closed column.
    fn can_show(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        let is_part = |c: char| c.is_alphanumeric() || c == '_';
        let names = |name: &String| {
            text.match_indices(name.as_str()).any(|(at, _)| {
                !text.split_at(at).0.ends_with(is_part) && !text.split_at(at + name.len()).1.starts_with(is_part)
            })
        };
        !self.closed.iter().any(names)
    }

    fn can_show_all(&self, texts: &[String]) -> bool {
        texts.iter().all(|text| self.allows(text) && self.can_show(text))
    }

    /// Under tenancy, a constant in a partial index may be another tenant's.
    fn can_show_condition(&self, condition: &str) -> bool {
        let has_constant = condition.contains(|c: char| c == '\'' || c == ':' || c.is_ascii_digit());
        self.can_show(condition) && !(has_constant && self.guard.policy().tenancy.is_some())
    }

    fn reference(&self) -> String {
        let (guard, TableName { schema, name }) = (self.guard, &self.table.name);
        if guard.dialect() == Dialect::Mongodb {
            let is_name = |part: &str| is_plain(part) && !part.starts_with(|c: char| c.is_ascii_digit());
            return if name.split('.').all(is_name) {
                name.clone()
            } else {
                format!("getCollection({})", as_json(name))
            };
        }
        let is_found_alone =
            guard.table(&TableName::new(None, name)).is_some_and(|found| found.name == self.table.name);
        match schema {
            Some(schema) if !is_found_alone => format!("{}.{}", guard.quote(schema), guard.quote(name)),
            _ => guard.quote(name),
        }
    }

    fn listed(&self, open: &HashMap<&TableName, &Self>) -> Table {
        let (table, guard) = (self.table, self.guard);
        let has_schemas = matches!(guard.dialect(), Dialect::Postgres | Dialect::Mysql);
        let is_shared = guard.ownership(&table.name) == Some(Ownership::Shared);
        let index = |index: &catalog::Index| Index {
            name: index.name.clone(),
            columns: index.keys.clone(),
            unique: index.unique,
            predicate: index.predicate.clone(),
        };
        let is_shown = |index: &&catalog::Index| {
            self.can_show_all(&index.keys) && index.predicate.iter().all(|only| self.can_show_condition(only))
        };
        Table {
            schema: if has_schemas { table.name.schema.clone() } else { None },
            name: table.name.name.clone(),
            reference: self.reference(),
            kind: match table.kind {
                catalog::TableKind::View => TableKind::View,
                catalog::TableKind::MaterializedView => TableKind::MaterializedView,
                catalog::TableKind::Collection => TableKind::Collection,
                _ => TableKind::Table,
            },
            comment: table.comment.clone(),
            rows: table.rows,
            columns: table.columns.iter().filter_map(|column| self.field(column)).collect(),
            primary_key: if self.can_show_all(&table.primary_key) { table.primary_key.clone() } else { Vec::new() },
            foreign_keys: table.foreign_keys.iter().filter_map(|key| self.key(key, open.get(&key.parent)?)).collect(),
            indexes: table.indexes.iter().filter(is_shown).map(index).collect(),
            checks: table.checks.iter().map(|check| check.condition.clone()).filter(|it| self.can_show(it)).collect(),
            read_only: is_shared || !guard.can_write(&table.name),
        }
    }

    fn field(&self, column: &catalog::Column) -> Option<Field> {
        let name = &column.name;
        let is_internal = column.is_hidden && self.table.kind == catalog::TableKind::Virtual;
        let is_in_mask = self.read.is_some() && name.rsplit_once('.').is_some_and(|(up, _)| self.mask_of(up).is_some());
        if column.is_ungranted || is_internal || is_in_mask || !self.allows(name) {
            return None;
        }
        let is_serial = column.default.as_ref().is_some_and(|default| default.starts_with("nextval("));
        let identity = match column.identity {
            Some(Identity::Always) => Some("always"),
            Some(Identity::ByDefault) => Some("by default"),
            None => is_serial.then_some("by default"),
        };
        let shown = |expression: &String| if self.can_show(expression) { expression } else { EXPRESSION }.to_owned();
        Some(Field {
            name: name.clone(),
            reference: match self.read {
                Some(_) if name.split('.').all(|part| part == "*" || is_plain(part)) => name.clone(),
                Some(_) => as_json(name),
                None => self.guard.quote(name),
            },
            type_name: column.type_name.clone(),
            nullable: column.nullable,
            comment: column.comment.clone(),
            default: if is_serial { None } else { column.default.as_ref().map(shown) },
            identity: identity.map(str::to_owned),
            generated: column.generated.as_ref().map(shown),
            labels: column.labels.clone(),
            mask: self.mask_of(name),
        })
    }

    fn key(&self, key: &catalog::ForeignKey, parent: &Self) -> Option<ForeignKey> {
        let on_delete = match key.on_delete {
            OnChange::NoAction => "no action",
            OnChange::Restrict => "restrict",
            OnChange::Cascade => "cascade",
            OnChange::SetNull => "set null",
            OnChange::SetDefault => "set default",
        };
        (self.can_show_all(&key.columns) && parent.can_show_all(&key.references)).then(|| ForeignKey {
            columns: key.columns.clone(),
            table: parent.reference(),
            references: key.references.clone(),
            on_delete: on_delete.into(),
        })
    }
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

fn as_json(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// An extension can have hundreds, which a model knows by name.
fn functions(catalog: &Catalog, guard: &Guard) -> Vec<String> {
    let (mut own, mut of_extensions) = (BTreeSet::new(), BTreeSet::new());
    let is_callable = |function: &&catalog::Function| {
        let is_internal = |name: &String| matches!(name.as_str(), "trigger" | "event_trigger" | "internal" | "cstring");
        !function.arguments.iter().chain([&function.returns]).any(is_internal) && guard.allows_function(function)
    };
    for function in catalog.functions.iter().filter(is_callable) {
        let mut name = guard.quote(&function.name);
        if function.is_shadowed || !catalog.search_path.contains(&function.schema) {
            name = format!("{}.{name}", guard.quote(&function.schema));
        }
        if function.from_extension {
            of_extensions.insert(name);
        } else {
            let returns = if function.returns.is_empty() { String::new() } else { format!(" -> {}", function.returns) };
            own.insert(format!("{name}({}){returns}", function.arguments.join(", ")));
        }
    }
    own.into_iter().chain(of_extensions).collect()
}
