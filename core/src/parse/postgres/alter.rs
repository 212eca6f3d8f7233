//! ALTER statements and maintenance.

use pg_query::{
    NodeEnum,
    protobuf::{self as pg, AlterTableType, DropBehavior, ObjectType, ReindexObjectType},
};

use super::{
    ddl::describe,
    expressions::Parts,
    lower::{Lowering, each, last_name, table_name},
};
use crate::{
    Loss, Rule,
    name::Object,
    parse::{builder::List, tree::Expr},
    text::{Kind, Run},
};

/// One action of an ALTER TABLE.
struct Alteration<'a> {
    table: &'a pg::RangeVar,
    run: Run,
    command: &'a pg::AlterTableCmd,
}

impl<'a> Lowering<'a> {
    pub fn alter_table(&mut self, alter: &pg::AlterTableStmt) {
        let Some(table) = &alter.relation else { return self.unknown(None) };
        if let (_, Some(rule)) = describe(alter.objtype()) {
            self.statement_fact(rule);
        }
        let tokens = self.tokens;
        let name = tokens.dotted(self.token(table.location));
        let first = name.end + usize::from(tokens.kind(name.end) == Kind::Close || tokens.is(name.end, "*"));
        let runs = tokens.split(first..tokens.statement().end);
        let mut exprs = self.build.empty();
        for (position, command) in each!(AlterTableCmd in alter.cmds).enumerate() {
            let run = runs.get(position).cloned().unwrap_or(first..first);
            let alteration = Alteration { table, run, command };
            self.alteration(&alteration, alter.objtype(), &mut exprs);
        }
        self.definition(Some(table), exprs);
    }

    fn alteration(&mut self, alteration: &Alteration<'_>, kind: ObjectType, exprs: &mut List<'a, Expr<'a>>) {
        use AlterTableType as At;
        let Alteration { table, command, .. } = *alteration;
        let span = Some(self.tokens.span(alteration.run.clone()));
        let subtype = command.subtype();
        let definition = command.def.as_deref();
        match definition.and_then(|node| node.node.as_ref()) {
            Some(NodeEnum::ColumnDef(_) | NodeEnum::Constraint(_)) => {
                definition.iter().for_each(|node| self.table_element(node, exprs))
            }
            // The rows of one table become readable through the other.
            Some(NodeEnum::PartitionCmd(partition)) => {
                partition.bound.lower(self, exprs);
                self.expose(Some(table));
                self.expose(partition.name.as_ref());
                self.statement.outside_transaction |= partition.concurrent;
            }
            Some(NodeEnum::RangeVar(parent)) => {
                self.expose(Some(table));
                self.expose(Some(parent));
            }
            _ if matches!(subtype, At::AtColumnDefault | At::AtSetExpression) => command.def.lower(self, exprs),
            _ => {}
        }
        if !command.name.is_empty() && !matches!(subtype, At::AtDropConstraint | At::AtValidateConstraint) {
            exprs.push(self.build.column(&command.name, self.name_at(table.location)));
        }
        let drops = |lowering: &mut Self, kind, name: &str| {
            let cascade = command.behavior() == DropBehavior::DropCascade;
            lowering.statement.destroy(Rule::DropsObject, &[Object::new(kind, name)], cascade, span);
        };
        let stops_enforcing = matches!(
            definition.and_then(|node| node.node.as_ref()),
            Some(NodeEnum::AtalterConstraint(change)) if change.alter_enforceability && !change.is_enforced
        );
        let rule = match subtype {
            At::AtDropColumn => {
                self.statement.lose(Loss::Column(table_name(table), command.name.clone()));
                return drops(self, "column", &command.name);
            }
            At::AtDropConstraint | At::AtDropNotNull => return drops(self, "constraint", &command.name),
            At::AtAlterConstraint if stops_enforcing => return drops(self, "constraint", ""),
            At::AtColumnDefault if definition.is_none() => return drops(self, "default", &command.name),
            At::AtDropExpression | At::AtDropIdentity => return drops(self, "default", &command.name),
            At::AtDetachPartition | At::AtDetachPartitionFinalize | At::AtDropInherit | At::AtDropOf => {
                return self.statement.alter(Rule::Retypes, &Object::new("table", table_name(table)), span);
            }
            At::AtAlterColumnType | At::AtSetExpression => {
                if let Some(NodeEnum::ColumnDef(retyped)) = definition.and_then(|node| node.node.as_ref()) {
                    let (tokens, end) = (self.tokens, alteration.run.end);
                    let start = self.token(retyped.type_name.as_ref().map_or(-1, |name| name.location));
                    self.statement.lose(Loss::Retyped {
                        table: table_name(table),
                        column: command.name.clone(),
                        to: tokens
                            .slice(start..tokens.find(start..end, &["collate", "using"]).unwrap_or(end))
                            .to_owned(),
                        using: tokens.find(start..end, &["using"]).map(|at| tokens.slice(at + 1..end).to_owned()),
                    });
                }
                return self.statement.alter(Rule::Retypes, &Object::new("column", &command.name), span);
            }
            At::AtSetRelOptions | At::AtResetRelOptions | At::AtReplaceRelOptions if kind == ObjectType::ObjectView => {
                Rule::RowSecurity
            }
            At::AtAddColumn
            | At::AtColumnDefault
            | At::AtSetNotNull
            | At::AtAddConstraint
            | At::AtAlterConstraint
            | At::AtValidateConstraint
            | At::AtAddIdentity
            | At::AtAttachPartition
            | At::AtAddInherit
            | At::AtAddOf
            | At::AtSetStatistics
            | At::AtSetOptions
            | At::AtResetOptions
            | At::AtSetStorage
            | At::AtSetCompression
            | At::AtSetRelOptions
            | At::AtResetRelOptions
            | At::AtReplaceRelOptions
            | At::AtDropOids => Rule::ChangesSchema,
            At::AtClusterOn
            | At::AtDropCluster
            | At::AtSetLogged
            | At::AtSetUnLogged
            | At::AtSetAccessMethod
            | At::AtSetTableSpace => Rule::Maintenance,
            At::AtEnableTrig
            | At::AtEnableAlwaysTrig
            | At::AtEnableReplicaTrig
            | At::AtDisableTrig
            | At::AtEnableTrigAll
            | At::AtDisableTrigAll
            | At::AtEnableTrigUser
            | At::AtDisableTrigUser
            | At::AtEnableRule
            | At::AtEnableAlwaysRule
            | At::AtEnableReplicaRule
            | At::AtDisableRule => Rule::StoredCode,
            At::AtEnableRowSecurity | At::AtDisableRowSecurity | At::AtForceRowSecurity | At::AtNoForceRowSecurity => {
                Rule::RowSecurity
            }
            At::AtChangeOwner => Rule::Accounts,
            At::AtReplicaIdentity => Rule::Replication,
            At::AtSetIdentity => Rule::SetsSequence,
            At::AtGenericOptions | At::AtAlterColumnGenericOptions => Rule::RemoteAccess,
            // The grammar makes none of these.
            At::Undefined
            | At::AtAddColumnToView
            | At::AtCookedColumnDefault
            | At::AtAddIndex
            | At::AtReAddIndex
            | At::AtReAddConstraint
            | At::AtReAddDomainConstraint
            | At::AtAddIndexConstraint
            | At::AtReAddComment
            | At::AtReAddStatistics => Rule::UnknownStatement,
        };
        let (words, _) = self.heading();
        self.statement.fact(rule, &if rule == Rule::ChangesSchema { format!("`{words}`") } else { words }, span);
    }

    pub fn alter_domain(&mut self, alter: &pg::AlterDomainStmt) {
        let mut exprs = self.build.empty();
        match alter.def.as_deref() {
            Some(constraint) if alter.subtype == "C" => self.table_element(constraint, &mut exprs),
            _ => alter.def.lower(self, &mut exprs),
        }
        self.definition(None, exprs);
        // X drops a constraint, N drops NOT NULL, and T sets the default or drops it.
        match alter.subtype.as_str() {
            "X" | "N" | "T" if alter.def.is_none() => {
                let object = Object::new(if alter.subtype == "T" { "default" } else { "constraint" }, &alter.name);
                self.statement.destroy(
                    Rule::DropsObject,
                    &[object],
                    alter.behavior() == DropBehavior::DropCascade,
                    self.heading().1,
                );
            }
            _ => self.statement_fact(Rule::ChangesSchema),
        }
    }

    pub fn alter_enum(&mut self, alter: &pg::AlterEnumStmt) {
        match self.tokens.find(self.tokens.statement(), &["rename"]) {
            Some(_) => self.statement.alter(
                Rule::Renames,
                &Object::new("value", last_name(&alter.type_name)),
                self.heading().1,
            ),
            None => self.statement_fact(Rule::ChangesSchema),
        }
    }

    pub fn alter_sequence(&mut self, alter: &pg::AlterSeqStmt) {
        let moves =
            each!(DefElem in alter.options).any(|option| matches!(&*option.defname, "restart" | "increment" | "cycle"));
        let rule = self.on_table(alter.sequence.as_ref(), if moves { Rule::SetsSequence } else { Rule::ChangesSchema });
        self.statement_fact(rule);
    }

    pub fn vacuum(&mut self, vacuum: &pg::VacuumStmt) -> Rule {
        for table in each!(VacuumRelation in vacuum.rels).filter_map(|relation| relation.relation.as_ref()) {
            self.touch(Some(table));
        }
        self.alone(Rule::Maintenance)
    }

    pub fn cluster(&mut self, cluster: &pg::ClusterStmt) -> Rule {
        self.touch(cluster.relation.as_ref());
        self.alone(Rule::Maintenance)
    }

    pub fn reindex(&mut self, reindex: &pg::ReindexStmt) -> Rule {
        if reindex.kind() == ReindexObjectType::ReindexObjectTable {
            self.touch(reindex.relation.as_ref());
        }
        self.alone(Rule::Maintenance)
    }

    pub fn refresh(&mut self, refresh: &pg::RefreshMatViewStmt) -> Rule {
        self.touch(refresh.relation.as_ref());
        Rule::Maintenance
    }
}
