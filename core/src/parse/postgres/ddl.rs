//! Statements that create, drop or rename objects.

use pg_query::{
    Node, NodeEnum,
    protobuf::{self as pg, DropBehavior, ObjectType},
};

use super::{
    expressions::{Parts, parts},
    lower::{Lowering, each, strings, table_name},
};
use crate::{
    Dialect, Loss, Rule, TableName,
    name::Object,
    parse::{
        Effect, Purpose,
        builder::List,
        tree::{Expr, FromItem, Name},
    },
    text::Run,
};

impl<'a> Lowering<'a> {
    pub fn create_table(&mut self, create: &pg::CreateStmt) {
        let mut exprs = parts!(self; &create.partbound, &create.partspec);
        for element in create.table_elts.iter().chain(&create.constraints) {
            self.table_element(element, &mut exprs);
        }
        each!(RangeVar in create.inh_relations).for_each(|parent| self.expose(Some(parent)));
        self.definition(create.relation.as_ref(), exprs);
        self.statement_fact(Rule::ChangesSchema);
    }

    /// Gathers the expressions and key columns of a column, a constraint or a LIKE clause.
    pub fn table_element(&mut self, element: &Node, exprs: &mut List<'a, Expr<'a>>) {
        match &element.node {
            Some(NodeEnum::ColumnDef(column)) => {
                column.raw_default.lower(self, exprs);
                column.constraints.iter().for_each(|constraint| self.table_element(constraint, exprs));
            }
            Some(NodeEnum::Constraint(constraint)) => {
                constraint.raw_expr.lower(self, exprs);
                constraint.where_clause.lower(self, exprs);
                let (build, place) = (self.build, self.word_at(constraint.location));
                for key in each!(List in constraint.exclusions).filter_map(|pair| pair.items.first()) {
                    self.index_keys(std::slice::from_ref(key), &place, exprs);
                }
                let keys = [&constraint.keys, &constraint.including, &constraint.fk_attrs];
                exprs.extend(
                    keys.into_iter().flat_map(|keys| strings(keys)).map(|key| build.column(key, place.clone())),
                );
                if let Some(other) = &constraint.pktable {
                    let keys = strings(&constraint.pk_attrs).into_iter().map(|key| build.column(key, place.clone()));
                    self.definition(Some(other), keys);
                }
            }
            Some(NodeEnum::TableLikeClause(like)) => self.touch(like.relation.as_ref()),
            other => self.unknown(other.as_ref()),
        }
    }

    fn index_keys(&mut self, keys: &[Node], place: &Run, exprs: &mut List<'a, Expr<'a>>) {
        for key in keys {
            key.lower(self, exprs);
        }
        let names = each!(IndexElem in keys).map(|key| &key.name).chain(each!(StatsElem in keys).map(|key| &key.name));
        exprs.extend(names.filter(|name| !name.is_empty()).map(|name| self.build.column(name, place.clone())));
    }

    /// Notes a table, and the expressions that DDL defines on it.
    pub fn definition(&mut self, table: Option<&pg::RangeVar>, exprs: impl IntoIterator<Item = Expr<'a>>) {
        let from = self.build.list(table.map(|table| FromItem::Table(self.build.one(self.table(table)))));
        self.add_query(self.build.definition(from, exprs), Purpose::Defines);
    }

    pub fn create_table_as(&mut self, create: &pg::CreateTableAsStmt) {
        let query = self.query(create.query.as_deref());
        self.add_query(query, Purpose::Stored);
        self.touch(create.into.as_ref().and_then(|into| into.rel.as_ref()));
        self.statement_fact(Rule::ChangesSchema);
    }

    pub fn create_view(&mut self, view: &pg::ViewStmt) {
        let query = self.query(view.query.as_deref());
        self.add_query(query, Purpose::Stored);
        self.touch(view.view.as_ref());
        match view.view.as_ref().filter(|_| view.replace) {
            Some(name) => {
                self.statement.alter(Rule::ReplacesObject, &Object::new("view", table_name(name)), self.heading().1)
            }
            None => self.statement_fact(Rule::ChangesSchema),
        }
    }

    pub fn create_index(&mut self, index: &pg::IndexStmt) {
        let place = index.relation.as_ref().map_or(0..0, |table| self.name_at(table.location));
        let mut exprs = parts!(self; &index.where_clause);
        self.index_keys(&index.index_params, &place, &mut exprs);
        self.index_keys(&index.index_including_params, &place, &mut exprs);
        self.definition(index.relation.as_ref(), exprs);
        self.statement.fact(Rule::ChangesSchema, "`CREATE INDEX`", self.heading().1);
        self.statement.outside_transaction |= index.concurrent;
    }

    pub fn create_schema(&mut self, schema: &pg::CreateSchemaStmt) {
        let name = schema
            .authrole
            .as_ref()
            .filter(|_| schema.schemaname.is_empty())
            .map_or(&schema.schemaname, |role| &role.rolename);
        self.statement.schema(name, None);
        self.statement_fact(Rule::ChangesSchema);
        schema.schema_elts.iter().for_each(|element| self.statement(Some(element)));
    }

    pub fn create_domain(&mut self, domain: &pg::CreateDomainStmt) {
        let mut exprs = self.build.empty();
        domain.constraints.iter().for_each(|constraint| self.table_element(constraint, &mut exprs));
        self.definition(None, exprs);
        self.statement_fact(Rule::ChangesSchema);
    }

    pub fn create_statistics(&mut self, statistics: &pg::CreateStatsStmt) {
        let mut exprs = self.build.empty();
        self.index_keys(&statistics.exprs, &(0..0), &mut exprs);
        let tables = self.from(&statistics.relations);
        self.add_query(self.build.definition(tables, exprs), Purpose::Defines);
        self.statement_fact(Rule::ChangesSchema);
    }

    pub fn define(&mut self, define: &pg::DefineStmt) {
        let is_shell_type = define.kind() == ObjectType::ObjectType && define.definition.is_empty();
        let holds_no_code = matches!(
            define.kind(),
            ObjectType::ObjectCollation | ObjectType::ObjectTsconfiguration | ObjectType::ObjectTsdictionary
        );
        self.statement_fact(if is_shell_type || holds_no_code { Rule::ChangesSchema } else { Rule::StoredCode });
    }

    pub fn comment(&mut self, comment: &pg::CommentStmt) {
        if let Some(object) = &comment.object {
            self.named_object(comment.objtype(), object);
        }
        let is_large = comment.objtype() == ObjectType::ObjectLargeobject;
        self.statement_fact(if is_large { Rule::LargeObject } else { Rule::ChangesSchema });
    }

    /// Holds an object against the access rules, and gives its name.
    fn named_object(&mut self, kind: ObjectType, object: &Node) -> TableName {
        use ObjectType as O;
        let parts = name_parts(object);
        let Name { qualifier, name, .. } = self.name(parts, -1);
        let span = self.heading().1;
        match kind {
            O::ObjectTable | O::ObjectView | O::ObjectMatview | O::ObjectForeignTable | O::ObjectSequence => {
                self.statement.table(qualifier, name, span);
            }
            O::ObjectColumn | O::ObjectTrigger | O::ObjectRule | O::ObjectPolicy | O::ObjectTabconstraint => {
                let table = self.name(parts.split_last().map_or(parts, |(_, table)| table), -1);
                self.statement.table(table.qualifier, table.name, span);
                if kind == O::ObjectColumn {
                    self.statement.column(table.qualifier, table.name, name, span);
                }
            }
            O::ObjectSchema => self.statement.schema(name, span),
            _ => qualifier.into_iter().for_each(|schema| self.statement.schema(schema, span)),
        }
        TableName::new(qualifier, name)
    }

    pub fn drop(&mut self, drop: &pg::DropStmt) {
        let (kind, cascade) = (drop.remove_type(), drop.behavior() == DropBehavior::DropCascade);
        let names: Vec<_> = drop.objects.iter().map(|object| self.named_object(kind, object)).collect();
        let (word, managed) = describe(kind);
        if let Some(rule) = managed {
            self.statement_fact(rule);
        }
        if managed.is_none() || cascade {
            let objects: Vec<_> = names.iter().map(|name| Object::new(word, name)).collect();
            self.statement.destroy(Rule::DropsObject, &objects, cascade, self.heading().1);
        }
        self.statement.if_exists = drop.missing_ok;
        for (name, object) in names.into_iter().zip(&drop.objects) {
            match kind {
                ObjectType::ObjectTable | ObjectType::ObjectMatview => {
                    self.statement.lose(Loss::Table(name));
                }
                ObjectType::ObjectSchema => self.statement.lose(Loss::Schema(name.name)),
                _ => self.statement.lose(lost_object(kind, object)),
            }
        }
        self.statement.outside_transaction |= drop.concurrent;
    }

    pub fn truncate(&mut self, truncate: &pg::TruncateStmt) {
        let mut objects = Vec::new();
        for table in each!(RangeVar in truncate.relations) {
            self.touch(Some(table));
            self.statement.lose(Loss::Table(table_name(table)));
            objects.push(Object::new("table", table_name(table)));
        }
        self.statement.destroy(
            Rule::Truncates,
            &objects,
            truncate.behavior() == DropBehavior::DropCascade,
            self.heading().1,
        );
    }

    pub fn rename(&mut self, rename: &pg::RenameStmt) {
        let kind = rename.rename_type();
        let table = rename.relation.as_ref();
        let name = match (kind, table) {
            (ObjectType::ObjectColumn, Some(table)) => {
                self.definition(Some(table), [self.build.column(&rename.subname, self.name_at(table.location))]);
                rename.subname.clone()
            }
            (ObjectType::ObjectSchema, _) => {
                self.statement.schema(&rename.subname, None);
                self.statement.effects.push(Effect::RenamesSchema(rename.newname.clone()));
                rename.subname.clone()
            }
            _ if !rename.subname.is_empty() => {
                self.touch(table);
                rename.subname.clone()
            }
            _ => self.moved_object(kind, table, rename.object.as_deref()),
        };
        self.renamed(kind, name);
    }

    pub fn move_to_schema(&mut self, alter: &pg::AlterObjectSchemaStmt) {
        let name = self.moved_object(alter.object_type(), alter.relation.as_ref(), alter.object.as_deref());
        self.statement.schema(&alter.newschema, None);
        self.renamed(alter.object_type(), name);
    }

    /// Under a new name, a table's denied columns would be open.
    fn moved_object(&mut self, kind: ObjectType, table: Option<&pg::RangeVar>, object: Option<&Node>) -> String {
        match (table, object) {
            (Some(index), _) if kind == ObjectType::ObjectIndex => {
                let span = self.tokens.place(&self.name_at(index.location));
                self.statement.effects.push(Effect::RenamesIndex(table_name(index), span));
                table_name(index).to_string()
            }
            (Some(table), _) => {
                self.expose(Some(table));
                table_name(table).to_string()
            }
            (None, object) => object.map(|object| self.named_object(kind, object).to_string()).unwrap_or_default(),
        }
    }

    fn renamed(&mut self, kind: ObjectType, name: String) {
        match describe(kind) {
            (_, Some(rule)) => self.statement_fact(rule),
            (word, None) => self.statement.alter(Rule::Renames, &Object::new(word, name), self.heading().1),
        }
    }
}

fn name_parts(object: &Node) -> &[Node] {
    match &object.node {
        Some(NodeEnum::List(list)) => &list.items,
        Some(NodeEnum::TypeName(name)) => &name.names,
        Some(NodeEnum::ObjectWithArgs(function)) => &function.objname,
        _ => std::slice::from_ref(object),
    }
}

/// An object as `pg_get_object_address` takes it.
fn lost_object(kind: ObjectType, object: &Node) -> Loss {
    use ObjectType as O;
    let kind = match kind {
        O::ObjectDomain => "type".to_owned(),
        O::ObjectStatisticExt => "statistics object".to_owned(),
        O::ObjectTsconfiguration | O::ObjectTsdictionary => format!("text search {}", describe(kind).0),
        _ => kind.as_str_name().trim_start_matches("OBJECT_").replace('_', " ").to_lowercase(),
    };
    let type_name = |name: &pg::TypeName| {
        let parts: Vec<_> = strings(&name.names).into_iter().map(|part| Dialect::Postgres.quote(part)).collect();
        parts.join(".") + &"[]".repeat(name.array_bounds.len())
    };
    let arguments = match &object.node {
        Some(NodeEnum::ObjectWithArgs(function)) if !function.args_unspecified => {
            Some(each!(TypeName in function.objargs).map(type_name).collect())
        }
        _ => None,
    };
    Loss::Object { kind, name: strings(name_parts(object)).into_iter().map(str::to_owned).collect(), arguments }
}

/// An object's kind in words, and the rule for any change to it if it is no ordinary part of a schema.
pub(super) fn describe(kind: ObjectType) -> (&'static str, Option<Rule>) {
    use ObjectType as O;
    match kind {
        O::ObjectTable => ("table", None),
        O::ObjectView => ("view", None),
        O::ObjectMatview => ("materialized view", None),
        O::ObjectIndex => ("index", None),
        O::ObjectSequence => ("sequence", None),
        O::ObjectSchema => ("schema", None),
        O::ObjectColumn | O::ObjectAttribute => ("column", None),
        O::ObjectTabconstraint | O::ObjectDomconstraint => ("constraint", None),
        O::ObjectDefault => ("default", None),
        O::ObjectType => ("type", None),
        O::ObjectDomain => ("domain", None),
        O::ObjectCollation => ("collation", None),
        O::ObjectStatisticExt => ("statistics", None),
        O::ObjectTsconfiguration => ("configuration", None),
        O::ObjectTsdictionary => ("dictionary", None),
        O::ObjectDatabase => ("database", None),
        O::ObjectFunction | O::ObjectProcedure | O::ObjectRoutine | O::ObjectAggregate => {
            ("routine", Some(Rule::StoredCode))
        }
        O::ObjectTrigger | O::ObjectEventTrigger | O::ObjectRule => ("trigger", Some(Rule::StoredCode)),
        O::ObjectCast
        | O::ObjectConversion
        | O::ObjectOperator
        | O::ObjectOpclass
        | O::ObjectOpfamily
        | O::ObjectAmop
        | O::ObjectAmproc
        | O::ObjectTransform
        | O::ObjectTsparser
        | O::ObjectTstemplate => ("object", Some(Rule::StoredCode)),
        O::ObjectExtension | O::ObjectLanguage | O::ObjectAccessMethod => ("extension", Some(Rule::Extension)),
        O::ObjectPolicy => ("policy", Some(Rule::RowSecurity)),
        O::ObjectRole | O::ObjectDefacl | O::ObjectParameterAcl => ("role", Some(Rule::Accounts)),
        O::ObjectTablespace => ("tablespace", Some(Rule::ServerSettings)),
        O::ObjectPublication | O::ObjectPublicationNamespace | O::ObjectPublicationRel | O::ObjectSubscription => {
            ("publication", Some(Rule::Replication))
        }
        O::ObjectFdw | O::ObjectForeignServer | O::ObjectForeignTable | O::ObjectUserMapping => {
            ("server", Some(Rule::RemoteAccess))
        }
        O::ObjectLargeobject => ("large object", Some(Rule::LargeObject)),
        O::Undefined => ("object", Some(Rule::UnknownStatement)),
    }
}
