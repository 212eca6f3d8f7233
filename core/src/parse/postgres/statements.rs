//! Says what each statement of the grammar does.

use pg_query::{Node, NodeEnum, protobuf as pg};

use super::lower::{Lowering, each};
use crate::{
    Loss, Rule,
    parse::{Purpose, statement::Explain},
};

impl<'a> Lowering<'a> {
    pub fn top_level(&mut self, node: Option<&Node>) {
        self.statement(node);
        self.statement.is_query = matches!(node.and_then(|node| node.node.as_ref()), Some(NodeEnum::SelectStmt(_)));
    }

    pub fn statement(&mut self, node: Option<&Node>) {
        use NodeEnum as N;
        let Some(statement) = node.and_then(|node| node.node.as_ref()) else { return self.unknown(None) };
        let rule = match statement {
            N::SelectStmt(_) | N::InsertStmt(_) | N::UpdateStmt(_) | N::DeleteStmt(_) | N::MergeStmt(_) => {
                let query = self.query(node);
                self.statement.is_explainable = self.statement.explain.is_none();
                let fills_table = self.statement.does(Rule::ChangesSchema);
                return self.add_query(query, if fills_table { Purpose::Stored } else { Purpose::Returned });
            }
            N::ExplainStmt(explain) => return self.explain(explain),
            N::VariableShowStmt(_) => return,

            N::CreateStmt(create) => return self.create_table(create),
            N::CreateTableAsStmt(create) => return self.create_table_as(create),
            N::ViewStmt(view) => return self.create_view(view),
            N::IndexStmt(index) => return self.create_index(index),
            N::CreateSchemaStmt(schema) => return self.create_schema(schema),
            N::CreateDomainStmt(domain) => return self.create_domain(domain),
            N::CreateStatsStmt(statistics) => return self.create_statistics(statistics),
            N::DefineStmt(define) => return self.define(define),
            N::CommentStmt(comment) => return self.comment(comment),
            N::AlterTableStmt(alter) => return self.alter_table(alter),
            N::AlterDomainStmt(alter) => return self.alter_domain(alter),
            N::AlterEnumStmt(alter) => return self.alter_enum(alter),
            N::AlterSeqStmt(alter) => return self.alter_sequence(alter),
            N::RenameStmt(rename) => return self.rename(rename),
            N::AlterObjectSchemaStmt(alter) => return self.move_to_schema(alter),
            N::DropStmt(drop) => return self.drop(drop),
            N::TruncateStmt(truncate) => return self.truncate(truncate),
            N::CreateSeqStmt(create) => self.on_table(create.sequence.as_ref(), Rule::ChangesSchema),
            N::CompositeTypeStmt(_) | N::CreateEnumStmt(_) | N::CreateRangeStmt(_) | N::AlterStatsStmt(_) => {
                Rule::ChangesSchema
            }
            N::CreatedbStmt(_) => self.alone(Rule::ChangesSchema),

            N::DropdbStmt(drop) => {
                self.statement.lose(Loss::Database(Some(drop.dbname.clone())));
                self.statement.if_exists = drop.missing_ok;
                let (subject, span) = (format!("the database `{}`", drop.dbname), self.heading().1);
                let rule = self.alone(Rule::DropsDatabase);
                return self.statement.grave_fact(rule, &subject, span, "drop database");
            }
            N::DropOwnedStmt(_) => {
                return self.statement.grave_fact(
                    Rule::DropsSeveral,
                    "all that a role owns",
                    self.heading().1,
                    "drop owned",
                );
            }
            N::DropRoleStmt(_) => {
                let (words, span) = self.heading();
                let phrase = if words == "DROP USER" { "drop user" } else { "drop role" };
                return self.statement.grave_fact(Rule::Accounts, &words, span, phrase);
            }

            N::CreateRoleStmt(_)
            | N::AlterRoleStmt(_)
            | N::AlterRoleSetStmt(_)
            | N::GrantStmt(_)
            | N::GrantRoleStmt(_)
            | N::AlterDefaultPrivilegesStmt(_)
            | N::AlterOwnerStmt(_)
            | N::ReassignOwnedStmt(_)
            | N::SecLabelStmt(_) => Rule::Accounts,
            N::AlterDatabaseSetStmt(_) => Rule::ServerSettings,
            N::AlterSystemStmt(_)
            | N::AlterDatabaseStmt(_)
            | N::CreateTableSpaceStmt(_)
            | N::DropTableSpaceStmt(_)
            | N::AlterTableSpaceOptionsStmt(_) => self.alone(Rule::ServerSettings),
            N::VacuumStmt(vacuum) => self.vacuum(vacuum),
            N::ClusterStmt(cluster) => self.cluster(cluster),
            N::ReindexStmt(reindex) => self.reindex(reindex),
            N::RefreshMatViewStmt(refresh) => self.refresh(refresh),
            N::CheckPointStmt(_)
            | N::AlterTableMoveAllStmt(_)
            | N::AlterCollationStmt(_)
            | N::AlterDatabaseRefreshCollStmt(_) => Rule::Maintenance,
            N::LockStmt(lock) => {
                each!(RangeVar in lock.relations).for_each(|table| self.touch(Some(table)));
                Rule::LocksTables
            }
            N::CreatePublicationStmt(_) | N::AlterPublicationStmt(_) => Rule::Replication,
            N::CreateSubscriptionStmt(_) | N::AlterSubscriptionStmt(_) | N::DropSubscriptionStmt(_) => {
                self.alone(Rule::Replication)
            }
            N::CreateExtensionStmt(_)
            | N::AlterExtensionStmt(_)
            | N::AlterExtensionContentsStmt(_)
            | N::AlterObjectDependsStmt(_)
            | N::CreatePlangStmt(_)
            | N::CreateAmStmt(_) => Rule::Extension,
            N::CreatePolicyStmt(policy) => self.on_table(policy.table.as_ref(), Rule::RowSecurity),
            N::AlterPolicyStmt(policy) => self.on_table(policy.table.as_ref(), Rule::RowSecurity),
            N::CreateTrigStmt(trigger) => self.on_table(trigger.relation.as_ref(), Rule::StoredCode),
            N::RuleStmt(rule) => self.on_table(rule.relation.as_ref(), Rule::StoredCode),
            N::CreateFunctionStmt(_)
            | N::AlterFunctionStmt(_)
            | N::CreateEventTrigStmt(_)
            | N::AlterEventTrigStmt(_)
            | N::CreateCastStmt(_)
            | N::CreateTransformStmt(_)
            | N::CreateConversionStmt(_)
            | N::CreateOpClassStmt(_)
            | N::CreateOpFamilyStmt(_)
            | N::AlterOpFamilyStmt(_)
            | N::AlterOperatorStmt(_)
            | N::AlterTypeStmt(_)
            | N::AlterTsdictionaryStmt(_)
            | N::AlterTsconfigurationStmt(_) => Rule::StoredCode,

            N::TransactionStmt(_) | N::ConstraintsSetStmt(_) => Rule::TransactionControl,
            N::VariableSetStmt(_)
            | N::DiscardStmt(_)
            | N::PrepareStmt(_)
            | N::ExecuteStmt(_)
            | N::DeallocateStmt(_)
            | N::DeclareCursorStmt(_)
            | N::FetchStmt(_)
            | N::ClosePortalStmt(_)
            | N::ListenStmt(_)
            | N::UnlistenStmt(_)
            | N::NotifyStmt(_) => Rule::SessionControl,
            N::DoStmt(_) | N::CallStmt(_) => Rule::OpaqueCode,
            N::CopyStmt(_) => Rule::Copy,
            N::LoadStmt(_) => Rule::FileAccess,
            N::CreateFdwStmt(_)
            | N::AlterFdwStmt(_)
            | N::CreateForeignServerStmt(_)
            | N::AlterForeignServerStmt(_)
            | N::CreateForeignTableStmt(_)
            | N::CreateUserMappingStmt(_)
            | N::AlterUserMappingStmt(_)
            | N::DropUserMappingStmt(_)
            | N::ImportForeignSchemaStmt(_) => Rule::RemoteAccess,
            _ => Rule::UnknownStatement,
        };
        self.statement_fact(rule);
    }

    pub fn on_table(&mut self, table: Option<&pg::RangeVar>, rule: Rule) -> Rule {
        self.touch(table);
        rule
    }

    /// The statement cannot run in a transaction.
    pub fn alone(&mut self, rule: Rule) -> Rule {
        self.statement.outside_transaction = true;
        rule
    }

    fn explain(&mut self, pg::ExplainStmt { query, options }: &pg::ExplainStmt) {
        let sets_costs = each!(DefElem in options).any(|option| option.defname == "costs");
        self.statement.explain =
            Some(Explain { runs: is_on(options, "analyze"), estimates: !sets_costs || is_on(options, "costs") });
        self.statement(query.as_deref());
    }
}

/// Whether a boolean option is on. The last one given counts, and whatever is not plainly off is on.
pub(super) fn is_on(options: &[Node], name: &str) -> bool {
    let last = each!(DefElem in options).rfind(|option| option.defname == name);
    last.is_some_and(|option| match option.arg.as_ref().and_then(|arg| arg.node.as_ref()) {
        Some(NodeEnum::Integer(number)) => number.ival != 0,
        Some(NodeEnum::Boolean(value)) => value.boolval,
        Some(NodeEnum::String(word)) => !["false", "off"].iter().any(|off| word.sval.eq_ignore_ascii_case(off)),
        _ => true,
    })
}
