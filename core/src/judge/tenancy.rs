//! Tenants: how each table finds the tenant of a row, and what cannot run for one tenant at all.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{Judge, TypeClass};
use crate::{
    Dialect, Finding, Rule, TableName, TenantRule,
    bind::{Bound, Quirks, TableUse},
    catalog::{Column, ForeignKey, Shows, Table, TableKind},
    name::folded,
    rules::Rules,
};

/// The functions that count the rows of a session's earlier statements. Tenants take turns with a session.
const COUNT_EARLIER_ROWS: &[&str] = &["found_rows", "row_count", "changes", "total_changes"];

/// How a table's rows are told apart by tenant.
#[derive(Clone)]
pub(crate) enum Owner<'r> {
    /// Every tenant reads them all.
    Shared,
    Column(&'r Column),
    Via {
        key: Cow<'r, ForeignKey>,
        parent: &'r Table,
        owner: Box<Owner<'r>>,
    },
    /// It is filtered through to the tables of its definition.
    View(&'r Table),
}

/// Why a table has no owner.
pub(crate) enum NoOwner {
    NoRule,
    /// The catalog lacks a table that its rule leads through.
    Missing(TableName),
    /// Its rule does not fit the database, for this reason.
    BadRule(String),
}

/// The tenant, as a value of a column's type.
pub(crate) enum TenantValue<'t> {
    Integer(&'t str),
    Text(&'t str),
    Uuid(&'t str),
    /// The sixteen bytes of a UUID, in hexadecimal.
    Bytes(String),
    /// SQLite may hold it as a number or as text.
    IntegerOrText(&'t str),
}

pub(crate) fn owner<'r>(rules: &'r Rules, table: &'r Table) -> Result<Owner<'r>, NoOwner> {
    owner_through(rules, table, &mut Vec::new())
}

/// `path` holds the tables whose `via` led here.
fn owner_through<'r>(rules: &'r Rules, table: &'r Table, path: &mut Vec<&'r TableName>) -> Result<Owner<'r>, NoOwner> {
    let Some(tenancy) = &rules.policy.tenancy else { return Ok(Owner::Shared) };
    let name = &table.name;
    if path.contains(&name) {
        return Err(NoOwner::BadRule(format!("the `via` of `{}` runs in a circle", name.name)));
    }
    path.push(name);
    let quirks = Quirks::of(rules.dialect);
    // A rule for a partitioned table holds for its partitions.
    let lineage = std::iter::successors(Some(table), |table| {
        table.parents.first().and_then(|parent| rules.table(parent.schema.as_deref(), &parent.name))
    });
    let naming = |index| lineage.clone().take(64).flat_map(move |table| rules.access.naming(index, &table.name));
    let own_pattern = naming(&rules.access.tenant_tables).min_by_key(|pattern| (pattern.contains('*'), *pattern));
    match own_pattern.and_then(|pattern| tenancy.tables.get(pattern)) {
        Some(TenantRule::Column(column)) => {
            let missing = || NoOwner::BadRule(format!("`{}` has no column `{column}`", name.name));
            table.column(column).map(Owner::Column).ok_or_else(missing)
        }
        Some(TenantRule::Via { via }) => {
            let holds_it = |key: &&ForeignKey| {
                key.columns.iter().any(|column| quirks.same(column, via) || column.eq_ignore_ascii_case(via))
            };
            let key = lineage
                .take(64)
                .flat_map(|table| &table.foreign_keys)
                .filter(holds_it)
                .min_by_key(|key| key.columns.len());
            let key = key.ok_or_else(|| NoOwner::BadRule(format!("`{}.{via}` is no foreign key", name.name)))?;
            let parent = rules
                .table(key.parent.schema.as_deref(), &key.parent.name)
                .ok_or_else(|| NoOwner::Missing(key.parent.clone()))?;
            match owner_through(rules, parent, path) {
                Ok(Owner::Shared | Owner::View(_)) | Err(NoOwner::NoRule) => Err(NoOwner::BadRule(format!(
                    "`{}.{via}` leads to `{}`, whose rows have no tenant",
                    name.name, parent.name.name
                ))),
                owner => Ok(Owner::Via { key: Cow::Borrowed(key), parent, owner: Box::new(owner?) }),
            }
        }
        None if naming(&rules.access.shared_tables).next().is_some() => Ok(Owner::Shared),
        None if table.kind == TableKind::View && table.definition.is_some() => Ok(Owner::View(table)),
        None if table.is_view() => Err(NoOwner::NoRule),
        None => match &table.shows {
            // A full-text index has the rows of its content.
            Some(Shows::ColumnsOf { table: content, rowid }) => {
                let missing = || NoOwner::Missing(content.clone());
                let parent = rules.table(content.schema.as_deref(), &content.name).ok_or_else(missing)?;
                let (columns, references) = (vec!["rowid".to_owned()], vec![rowid.clone()]);
                let key = Cow::Owned(ForeignKey { columns, references, ..ForeignKey::default() });
                match owner_through(rules, parent, path)? {
                    Owner::Shared => Ok(Owner::Shared),
                    Owner::View(_) => Err(NoOwner::NoRule),
                    owner => Ok(Owner::Via { key, parent, owner: Box::new(owner) }),
                }
            }
            Some(Shows::AnythingOf(_)) => Err(NoOwner::NoRule),
            None => tenancy
                .column
                .as_ref()
                .and_then(|column| table.column(column))
                .map(Owner::Column)
                .ok_or(NoOwner::NoRule),
        },
    }
}

impl<'r> Owner<'r> {
    /// The column that holds the tenant, at the end of any `via`.
    pub fn tenant_column(&self) -> Option<&'r Column> {
        match self {
            Self::Column(column) => Some(column),
            Self::Via { owner, .. } => owner.tenant_column(),
            Self::Shared | Self::View(_) => None,
        }
    }
}

impl<'t> TenantValue<'t> {
    /// The tenant as a value of this column, if it is one exactly as it is written.
    pub fn new(dialect: Dialect, column: &Column, tenant: &'t str) -> Option<Self> {
        let type_name = column.base_type.as_deref().unwrap_or(&column.type_name).to_ascii_lowercase();
        let integer = tenant.parse::<i128>().ok().filter(|number| number.to_string() == tenant);
        let is_uuid = tenant.len() == 36 && bson::Uuid::parse_str(tenant).is_ok();
        let length = || type_name.split(['(', ')']).nth(1).and_then(|length| length.parse::<usize>().ok());
        let fits_text = || {
            !tenant.contains('\0')
            && (dialect == Dialect::Sqlite || length().is_none_or(|most| tenant.chars().count() <= most))
            && (column.labels.is_empty() || column.labels.iter().any(|label| label == tenant))
            // CHAR pads with spaces, and so cannot tell `a` from `a `.
            && !(tenant.ends_with(' ') && (type_name.starts_with("char(") || type_name.starts_with("character(")))
        };
        let is_within =
            |type_name: &str| integer.is_some_and(|number| integer_range(dialect, type_name).contains(&number));
        match TypeClass::of(dialect, column) {
            TypeClass::Integer | TypeClass::Number if is_within(&type_name) => Some(Self::Integer(tenant)),
            TypeClass::Uuid if is_uuid => Some(Self::Uuid(tenant)),
            TypeClass::Bytes if is_uuid && type_name == "binary(16)" => Some(Self::Bytes(tenant.replace('-', ""))),
            TypeClass::Untyped if is_within("") => Some(Self::IntegerOrText(tenant)),
            // Under a type such as UUID, SQLite would read `1e1` or `010` as the number 10.
            TypeClass::Untyped if !type_name.is_empty() && tenant.trim().parse::<f64>().is_ok() => None,
            TypeClass::Text | TypeClass::Untyped if fits_text() => Some(Self::Text(tenant)),
            TypeClass::Bytes if fits_text() && type_name.starts_with("varbinary") => Some(Self::Text(tenant)),
            _ => None,
        }
    }
}

fn integer_range(dialect: Dialect, type_name: &str) -> std::ops::RangeInclusive<i128> {
    let bits = match type_name.split(['(', ' ']).next() {
        _ if dialect == Dialect::Sqlite => 64,
        Some("tinyint") => 8,
        Some("smallint" | "int2") => 16,
        Some("mediumint") => 24,
        Some("int" | "integer" | "int4") => 32,
        // These round larger numbers, so that two tenants could be equal.
        Some("real" | "float" | "float4") => 24,
        Some("double" | "float8") => 53,
        _ => 64,
    };
    if type_name.contains("unsigned") { 0..=(1 << bits) - 1 } else { -(1 << (bits - 1))..=(1 << (bits - 1)) - 1 }
}

impl<'r> Judge<'_, '_, 'r> {
    pub(super) fn tenancy(&mut self) {
        if self.rules.policy.tenancy.is_none() {
            return;
        }
        if self.tenant().is_none() {
            let finding =
                Finding::new(Rule::NoTenantRule, "the policy filters rows by tenant, and the host named none", None);
            return self.report.refuse(finding.hinting("the host must give one, as `--tenant` or `context.tenant`"));
        }
        if let Some(span) = self
            .report
            .findings
            .iter()
            .find(|finding| finding.rule.changes_more_than_rows())
            .map(|finding| finding.span)
        {
            let finding = Finding::new(Rule::NoTenantRule, "this would change the database for every tenant", span);
            return self.report.refuse(finding.hinting("run it under a policy without `tenancy`"));
        }
        if self.statement.explain.is_some_and(|explain| explain.runs || explain.estimates) {
            let finding = Finding::new(Rule::NoTenantRule, "a plan's numbers count every tenant's rows", None);
            let hint = "ask for the plan with the explain tool or command; PostgreSQL also takes `EXPLAIN (COSTS OFF)`";
            self.report.refuse(finding.hinting(hint));
        }
        self.shared_state();
        self.owners(self.knows_every_table());
        if self.report.refusals() == 0 {
            self.tenant_writes();
        }
    }

    /// Refuses what draws on other tenants' rows or statements without naming a table of theirs.
    fn shared_state(&mut self) {
        let expands = |at: usize| self.tokens.are(at, &["with", "query", "expansion"]);
        if self.rules.dialect == Dialect::Mysql && self.tokens.statement().any(expands) {
            let finding =
                Finding::new(Rule::NoTenantRule, "a query expansion takes words from every tenant's rows", None);
            self.report.refuse(finding.hinting("search without `WITH QUERY EXPANSION`"));
        }
        for name in self.bound.calls.iter().map(|call| call.name) {
            if self.rules.dialect != Dialect::Postgres
                && COUNT_EARLIER_ROWS.iter().any(|own| own.eq_ignore_ascii_case(name.name))
            {
                let message = format!("`{}` tells of an earlier statement, which may be another tenant's", name.name);
                let finding = Finding::new(Rule::NoTenantRule, &message, self.tokens.place(&name.run));
                self.report.refuse(finding.hinting("count the rows with `count(*)`"));
            }
        }
    }

    pub(super) fn tenant(&self) -> Option<&'r str> {
        self.report.caller.tenant.as_deref().filter(|tenant| !tenant.is_empty())
    }

    /// Finds the owner of each table, and refuses those that have none. `leaves_unknown` leaves a name that is not in
    /// the catalog to the finding that says so.
    pub(super) fn owners(&mut self, leaves_unknown: bool) {
        for table in &self.bound.tables {
            let (name, span) = (table.name(), self.tokens.place(&table.name().run));
            let owner = match self.owner_of(name.qualifier, name.name) {
                Ok(owner) => owner,
                Err(finding) => {
                    if table.entry.is_some() || !leaves_unknown {
                        let unknown = if table.entry.is_none() { self.unknown_table(name) } else { None };
                        let meant = unknown.map(|it| it.hint).filter(|hint| hint != Rule::UnknownTable.hint());
                        self.report.refuse(Finding { span, hint: meant.unwrap_or(finding.hint), ..*finding });
                    }
                    Owner::Shared
                }
            };
            self.judged.owners.push(owner);
        }
        self.judged.namesakes = namesakes(self.bound);
    }

    fn owner_of(&mut self, schema: Option<&str>, name: &str) -> Result<Owner<'r>, Box<Finding>> {
        let (rules, written) = (self.rules, TableName::new(schema, name));
        let no_rule = |message: String| Finding::new(Rule::NoTenantRule, &message, None);
        let Some(table) = rules.table(schema, name) else {
            let is_shared = rules.access.naming(&rules.access.shared_tables, &written).next().is_some();
            // The catalogs that tell of rows are closed by name.
            return if is_shared || rules.access.is_system_table(schema, name) {
                Ok(Owner::Shared)
            } else {
                Err(no_rule(format!("no tenant rule covers `{written}`, which is not in the catalog"))
                    .hinting("check the name; a guard needs a catalog to filter by tenant")
                    .into())
            };
        };
        let owner = owner(rules, table).map_err(|fault| match fault {
            NoOwner::NoRule => no_rule(format!("no tenant rule covers `{written}`")),
            NoOwner::BadRule(reason) => no_rule(reason),
            NoOwner::Missing(parent) => {
                self.report.consult(parent.clone());
                no_rule(format!("the tenant rule of `{written}` leads to `{parent}`, which is not in the catalog"))
            }
        })?;
        let mut step = &owner;
        while let Owner::Via { parent, owner, .. } = step {
            self.report.consult(parent.name.clone());
            step = owner;
        }
        match owner.tenant_column().zip(self.tenant()) {
            Some((column, tenant)) if TenantValue::new(rules.dialect, column, tenant).is_none() => {
                let message =
                    format!("the tenant is no value of `{}`, whose type is {}", column.name, column.type_name);
                Err(no_rule(message).hinting("the host must give the tenant exactly as that column holds it").into())
            }
            _ => Ok(owner),
        }
    }
}

/// The tables that only their schema tells from another, as in `FROM a.t, b.t`. A subquery in their place has none.
fn namesakes(bound: &Bound<'_>) -> Vec<usize> {
    let tables = &bound.tables;
    if tables.len() < 2 || tables.iter().all(|table| table.name().qualifier.is_none()) {
        return Vec::new();
    }
    let mut by_alias = FxHashMap::<_, Vec<&TableUse<'_>>>::default();
    tables.iter().for_each(|table| by_alias.entry(folded(table.alias())).or_default().push(table));
    let is_mixed = |alike: &Vec<&TableUse<'_>>| {
        let mut entries = alike.iter().map(|table| table.entry.map(|entry| &entry.name));
        let first = entries.next();
        entries.any(|entry| Some(entry) != first) && alike.iter().any(|table| table.name().qualifier.is_some())
    };
    let mixed = by_alias.into_values().filter(is_mixed).flatten();
    let renamable = mixed.filter(|table| table.written.alias.name.is_none() && !bound.is_target(table));
    let mut indexes: Vec<_> = renamable.map(|table| table.index).collect();
    indexes.sort_unstable();
    indexes
}
