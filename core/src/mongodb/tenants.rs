//! Holds each source and each write to the caller's tenant.

use bson::{Bson, Document, Uuid, bson, doc, oid::ObjectId};

use super::{
    Walker,
    paths::starts_with,
    sources::{Source, Tenancy},
    strip::escaped,
    values::{integer, whole},
};
use crate::{ArgumentType, Finding, Rule, TenantRule, catalog::Table, finding::excerpt, rules::access::glob};

/// Operators that fail on no value, and so may meet another tenant's document.
const INFALLIBLE: &[&str] = &["$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$and", "$or", "$not", "$ifNull", "$type"];

/// The tenant as MongoDB stores it, if the text is a value of that type.
pub(super) fn typed(tenant: &str, kind: ArgumentType) -> Option<Bson> {
    match kind {
        ArgumentType::String => (!tenant.is_empty() && !tenant.contains('\0')).then(|| tenant.into()),
        ArgumentType::Integer => tenant.parse().ok().filter(|number: &i64| number.to_string() == tenant).map(integer),
        ArgumentType::Uuid => Uuid::parse_str(tenant).ok().map(Bson::from),
        ArgumentType::ObjectId => ObjectId::parse_str(tenant).ok().map(Bson::from),
        _ => None,
    }
}

/// The documents of one tenant in one collection.
#[derive(Clone, Copy)]
pub(super) struct Owned<'a> {
    field: &'a str,
    tenant: &'a Bson,
}

impl Owned<'_> {
    /// `$eq` finds the index. It also follows the collation, and looks into an array anywhere along the path, which
    /// can list several tenants.
    fn filter(self) -> Document {
        let no_array = doc! { "$not": { "$type": "array" } };
        let mut own = doc! { "$eq": self.tenant };
        own.extend(no_array.clone());
        if let Some(pattern) = self.pattern() {
            own.insert("$regex", pattern);
        }
        let parents = self.field.match_indices('.').map(|(at, _)| self.field.split_at(at).0);
        let tests = parents.map(|parent| (parent, no_array.clone())).chain([(self.field, own)]);
        tests.map(|(path, test)| (path.to_owned(), test.into())).collect()
    }

    fn pattern(self) -> Option<String> {
        self.tenant.as_str().map(|tenant| format!("^{}\\z", escaped(tenant)))
    }

    /// The same test, as an expression.
    pub fn test(self) -> Document {
        let value = format!("$$ROOT.{}", self.field);
        match self.pattern() {
            Some(regex) => doc! { "$cond": [
                { "$eq": [{ "$type": &value }, "string"] }, { "$regexMatch": { "input": &value, "regex": regex } }, false,
            ] },
            None => doc! { "$eq": [value, self.tenant] },
        }
    }

    fn is_tenant(self, value: &Bson) -> bool {
        value == self.tenant || whole(value).is_some_and(|number| whole(self.tenant) == Some(number))
    }

    pub fn restrict(self, filter: &mut Document) {
        for expression in fallible_in(filter) {
            *expression = bson!({ "$cond": [self.test(), std::mem::take(expression), false] });
        }
        let is_repeated = |own: &Bson| {
            let only = own.as_document().filter(|operators| operators.len() == 1);
            self.is_tenant(only.and_then(|operators| operators.get("$eq")).unwrap_or(own))
        };
        // An upsert refuses a path that its filter names twice.
        let ours = self.filter();
        if ours.keys().all(|path| filter.get(path).is_none_or(|own| path == self.field && is_repeated(own))) {
            filter.extend(ours);
        } else {
            let all = filter.remove("$and").map(|all| bson!({ "$and": all }));
            filter.insert("$and", Vec::from_iter(all.into_iter().chain([ours.into()])));
        }
    }

    /// Restricts the filter under `key`, which may be absent.
    pub fn restrict_in(self, command: &mut Document, key: &str) {
        if command.get_document(key).is_err() {
            command.insert(key, Document::new());
        }
        if let Ok(filter) = command.get_document_mut(key) {
            self.restrict(filter);
        }
    }

    /// A stage that must come first stays there.
    fn restrict_pipeline(self, stages: &mut Vec<Bson>) {
        let first = stages.first_mut().and_then(Bson::as_document_mut).and_then(|stage| stage.iter_mut().next());
        let position = match first.map(|(name, body)| (name.as_str(), body)) {
            Some(("$match", Bson::Document(filter))) => return self.restrict(filter),
            Some(("$geoNear", Bson::Document(options))) => return self.restrict_in(options, "query"),
            Some(("$rankFusion" | "$scoreFusion", Bson::Document(options))) => {
                let inputs = options.get_document_mut("input").and_then(|input| input.get_document_mut("pipelines"));
                for stages in inputs.into_iter().flat_map(Document::iter_mut).filter_map(|(_, it)| it.as_array_mut()) {
                    self.restrict_pipeline(stages);
                }
                1
            }
            // Its own limit would count other tenants' documents.
            Some(("$vectorSearch", Bson::Document(options))) => {
                let filters = options.remove("filter").into_iter().chain([bson!({ self.field: self.tenant })]);
                options.insert("filter", doc! { "$and": Vec::from_iter(filters) });
                1
            }
            Some(("$search", _)) => 1,
            _ => 0,
        };
        stages.insert(position, bson!({ "$match": self.filter() }));
    }

    /// Gives a new document its tenant, and says whether it named no other.
    pub fn fill(self, document: &mut Document) -> bool {
        match self.field.split_once('.') {
            None => self.is_tenant(document.entry(self.field).or_insert_with(|| self.tenant.clone())),
            Some((parent, field)) => {
                let parent = document.entry(parent).or_insert_with(|| Document::new().into());
                parent.as_document_mut().is_some_and(|parent| Owned { field, ..self }.fill(parent))
            }
        }
    }

    /// Whether a document is still the tenant's once `path` has been changed, to `value` if that is known.
    pub fn survives(self, path: &str, value: Option<&mut Bson>) -> bool {
        let below = self.field.strip_prefix(path).and_then(|rest| rest.strip_prefix('.'));
        match (below, value) {
            (Some(field), Some(Bson::Document(parent))) => Owned { field, ..self }.fill(parent),
            (Some(_), _) => false,
            (None, Some(value)) if path == self.field => self.is_tenant(value),
            (None, _) => !starts_with(path, self.field),
        }
    }

    /// Whether an upsert with this filter would make a document of the tenant's.
    pub fn agrees_with(self, filter: &Document) -> bool {
        filter.get(self.field).is_none_or(|own| own.as_document().is_some() || self.is_tenant(own))
    }

    /// The stages that give the tenant to a document without one, and fail on a document of another's.
    pub fn claim(self) -> [Bson; 2] {
        let is_unclaimed = doc! { "$eq": [{ "$type": format!("$$ROOT.{}", self.field) }, "missing"] };
        [
            bson!({ "$replaceWith": { "$cond": [{ "$or": [is_unclaimed, self.test()] }, "$$ROOT", null] } }),
            bson!({ "$set": { self.field: { "$literal": self.tenant } } }),
        ]
    }
}

/// The parts of a filter that a document could make fail. The server tests a filter's parts in any order.
fn fallible_in(filter: &mut Document) -> Vec<&mut Bson> {
    let mut found = Vec::new();
    for (key, value) in filter.iter_mut() {
        match (key.as_str(), value) {
            ("$expr", expression) => fallible_conjuncts(expression, &mut found),
            ("$and" | "$or" | "$nor", Bson::Array(filters)) => {
                found.extend(filters.iter_mut().filter_map(Bson::as_document_mut).flat_map(fallible_in));
            }
            _ => {}
        }
    }
    found
}

/// The others are left as they are, for the indexes that they can use.
fn fallible_conjuncts<'e>(expression: &'e mut Bson, found: &mut Vec<&'e mut Bson>) {
    if expression.as_document().is_some_and(|call| call.len() == 1 && call.get_array("$and").is_ok()) {
        let conjuncts = expression.as_document_mut().and_then(|call| call.get_array_mut("$and").ok());
        conjuncts.into_iter().flatten().for_each(|conjunct| fallible_conjuncts(conjunct, found));
    } else if can_fail(expression) {
        found.push(expression);
    }
}

fn can_fail(expression: &Bson) -> bool {
    match expression {
        Bson::Array(items) => items.iter().any(can_fail),
        Bson::Document(call) => call.iter().any(|(name, arguments)| {
            name != "$literal" && (!INFALLIBLE.contains(&name.as_str()) || can_fail(arguments))
        }),
        _ => false,
    }
}

impl Walker<'_, '_> {
    /// The tenant's part of a collection, unless the collection is not divided.
    pub fn owned<'s>(tenant: Option<&'s Bson>, source: &'s Source) -> Option<Owned<'s>> {
        match &source.tenancy {
            Tenancy::Field(field) => Some(Owned { field, tenant: tenant? }),
            Tenancy::None | Tenancy::Shared | Tenancy::Inlined(_) => None,
        }
    }

    /// Refuses a caller whose tenant is missing, or is no value of the policy's type.
    pub fn require_tenant(&mut self) {
        if self.report.rules.policy.tenancy.is_none() || self.tenant.is_some() {
            return;
        }
        let (message, hint) = match self.report.caller.tenant {
            None => ("the policy divides the data by tenant, and the caller has none", "have the host name the tenant"),
            Some(_) => ("the tenant is no value of the type in `tenancy.type`", "have the host correct one of them"),
        };
        self.refuse(Finding::new(Rule::NoTenantRule, message, None).hinting(hint));
    }

    /// Something would tell of all tenants' data, or change what they share.
    pub fn refuse_across_tenants(&mut self, word: &str) {
        if self.report.rules.policy.tenancy.is_some() {
            let finding = Finding::new(Rule::NoTenantRule, &format!("`{word}` spans all tenants"), self.span(word));
            self.refuse(finding.hinting("read and write documents only"));
        }
    }

    pub fn refuse_other_tenant(&mut self, what: &str, word: &str) {
        self.refuse(Finding::new(Rule::OtherTenant, what, self.span(word)));
    }

    /// What the policy says of a collection by name.
    pub fn named_tenancy(&self, name: &str) -> Option<Tenancy> {
        let tenancy = self.report.rules.policy.tenancy.as_ref()?;
        let by_pattern = || tenancy.tables.iter().find(|(pattern, _)| glob(pattern, name, false)).map(|(_, rule)| rule);
        match tenancy.tables.get(name).or_else(by_pattern) {
            Some(TenantRule::Column(field)) => Some(Tenancy::Field(field.clone())),
            Some(TenantRule::Via { .. }) => None,
            None => tenancy.shared.iter().any(|pattern| glob(pattern, name, false)).then_some(Tenancy::Shared),
        }
    }

    /// A collection that no rule names has the usual field, unless a sample of it shows otherwise.
    pub fn usual_tenancy(&mut self, name: &str, table: Option<&Table>) -> Tenancy {
        let rules = self.report.rules;
        let has_field = |field: &&String| {
            table.is_none_or(|table| table.columns.is_empty() || table.columns.iter().any(|it| it.name == **field))
        };
        match rules.policy.tenancy.as_ref().and_then(|tenancy| tenancy.column.as_ref()).filter(has_field) {
            Some(field) if !rules.access.is_system_table(None, name) => Tenancy::Field(field.clone()),
            _ => {
                let message = format!("no tenant rule covers `{}`", excerpt(name));
                self.refuse(Finding::new(Rule::NoTenantRule, &message, self.span(name)));
                Tenancy::None
            }
        }
    }

    /// Refuses a write to what is not the tenant's alone.
    pub fn writes_to(&mut self, source: &Source) {
        if matches!(source.tenancy, Tenancy::Shared | Tenancy::Inlined(_)) {
            let finding = Finding::new(Rule::ReadOnlyTable, &source.name, self.span(&source.name));
            self.refuse(finding.hinting("write only the collections that hold the tenant's own documents"));
        }
    }

    /// Makes a pipeline see only the tenant's documents of its source. Gives the collection to run it on.
    pub fn confine(&self, source: Source, stages: &mut Vec<Bson>) -> String {
        if let Some(owned) = Self::owned(self.tenant, &source) {
            owned.restrict_pipeline(stages);
        }
        let Tenancy::Inlined(view) = source.tenancy else { return source.name };
        let barrier = stages.first_mut().and_then(|first| self.barrier_before(first));
        stages.splice(0..0, view.stages.into_iter().chain(barrier));
        view.collection
    }

    /// The server moves a `$match` up into the tenant's filter, but never past a `$limit`.
    pub fn barrier_before(&self, stage: &mut Bson) -> Option<Bson> {
        self.tenant?;
        let filter = stage.as_document_mut()?.get_document_mut("$match").ok()?;
        (!fallible_in(filter).is_empty()).then(|| bson!({ "$limit": i64::MAX }))
    }
}
