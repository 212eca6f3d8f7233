//! DDL review: the lock that a statement takes, what that blocks, and a safer way to the same end.

use pg_query::{
    NodeEnum,
    protobuf::{self as pg, AlterTableType, ConstrType, DropBehavior, ObjectType},
};

use super::{
    expressions::parts,
    lower::{Lowering, each, last_name, strings, table_name},
};
use crate::{
    Dialect, Finding, Lock, Rule, Span,
    builtins::builtin,
    finding::excerpt,
    parse::tree::{Expr, ExprKind},
    text::{Kind, Run, as_typed},
};

/// A lock mode, after its rank.
pub(super) type Mode = (u8, &'static str, &'static str);

pub(super) const SHARE_UPDATE_EXCLUSIVE: Mode = (0, "SHARE UPDATE EXCLUSIVE", "other schema changes");
const SHARE: Mode = (1, "SHARE", "writes");
const SHARE_ROW_EXCLUSIVE: Mode = (2, "SHARE ROW EXCLUSIVE", "writes");
pub(super) const EXCLUSIVE: Mode = (3, "EXCLUSIVE", "writes");
pub(super) const ACCESS_EXCLUSIVE: Mode = (4, "ACCESS EXCLUSIVE", "reads and writes");

/// One action of an ALTER TABLE.
pub(super) struct Alteration<'a> {
    pub table: &'a pg::RangeVar,
    /// The tokens of the table's name.
    pub name: Run,
    /// Where the first action starts.
    pub first: usize,
    pub run: Run,
    pub command: &'a pg::AlterTableCmd,
}

impl Alteration<'_> {
    fn definition(&self) -> Option<&NodeEnum> {
        self.command.def.as_ref()?.node.as_ref()
    }

    pub fn lock(&self) -> Mode {
        use AlterTableType as At;
        match (self.command.subtype(), self.definition()) {
            (At::AtAddConstraint, Some(NodeEnum::Constraint(key))) if key.contype() == ConstrType::ConstrForeign => {
                SHARE_ROW_EXCLUSIVE
            }
            (At::AtSetRelOptions | At::AtResetRelOptions, Some(NodeEnum::List(options)))
                if each!(DefElem in options.items).any(|option| option.defname == "user_catalog_table") =>
            {
                ACCESS_EXCLUSIVE
            }
            (At::AtDetachPartition, Some(NodeEnum::PartitionCmd(detach))) if detach.concurrent => {
                SHARE_UPDATE_EXCLUSIVE
            }
            (
                At::AtValidateConstraint
                | At::AtSetStatistics
                | At::AtSetOptions
                | At::AtResetOptions
                | At::AtClusterOn
                | At::AtDropCluster
                | At::AtAttachPartition
                | At::AtSetRelOptions
                | At::AtResetRelOptions
                | At::AtDetachPartitionFinalize,
                _,
            ) => SHARE_UPDATE_EXCLUSIVE,
            (
                At::AtEnableTrig
                | At::AtEnableAlwaysTrig
                | At::AtEnableReplicaTrig
                | At::AtDisableTrig
                | At::AtEnableTrigAll
                | At::AtDisableTrigAll
                | At::AtEnableTrigUser
                | At::AtDisableTrigUser,
                _,
            ) => SHARE_ROW_EXCLUSIVE,
            _ => ACCESS_EXCLUSIVE,
        }
    }

    /// A name for a constraint or index, as PostgreSQL would make one.
    fn new_name(&self, given: &str, columns: &[&str], suffix: &str) -> String {
        let stem = [&[self.table.relname.as_str()], columns].concat().join("_");
        let stem = stem.get(..stem.floor_char_boundary(62 - suffix.len())).unwrap_or_default();
        quote(&if given.is_empty() { format!("{stem}_{suffix}") } else { given.to_owned() })
    }
}

/// Quotes a name unless it is plain, and no keyword.
fn quote(name: &str) -> String {
    as_typed(Dialect::Postgres, name).into_owned()
}

impl<'a> Lowering<'a> {
    pub fn lock(&mut self, (_, mode, blocks): Mode, table: &str) {
        let message = format!("takes the {mode} lock on `{}`, which blocks {blocks}", excerpt(table));
        self.statement.advise(Finding {
            lock: Some(Lock { mode: mode.into(), blocks: blocks.into() }),
            ..Finding::worded(Rule::TableLock, message, None)
        });
    }

    fn advise(&mut self, rule: Rule, subject: &str, span: Span, (_, mode, blocks): Mode, steps: &[String]) {
        // Within CREATE SCHEMA the table is new, and nobody waits for it.
        if !self.tokens.are(self.tokens.statement().start, &["create", "schema"]) {
            let suggestion = (!steps.is_empty()).then(|| steps.join(";\n"));
            self.statement.advise(Finding {
                suggestion,
                lock: Some(Lock { mode: mode.into(), blocks: blocks.into() }),
                ..Finding::new(rule, subject, Some(span))
            });
        }
    }

    /// The statement with a run of its tokens replaced.
    fn edited(&self, run: Run, text: &str) -> String {
        let (tokens, statement) = (self.tokens, self.tokens.statement());
        let rest = tokens.slice(run.end..statement.end);
        let gap = if rest.is_empty() || rest.starts_with(',') { "" } else { " " };
        format!("{} {text}{gap}{rest}", tokens.slice(statement.start..run.start))
    }

    fn advise_concurrently(&mut self, keywords: &[&str], subject: &str, mode: Mode, is_possible: bool) {
        let Some(keyword) = self.tokens.find(self.tokens.statement(), keywords) else { return };
        let steps = Vec::from_iter(is_possible.then(|| self.edited(keyword + 1..keyword + 1, "CONCURRENTLY")));
        self.advise(
            Rule::IndexNotConcurrent,
            subject,
            self.tokens.span(self.tokens.statement().start..keyword + 1),
            mode,
            &steps,
        );
    }

    pub fn review_index(&mut self, index: &pg::IndexStmt) {
        let Some(table) = &index.relation else { return };
        let name = table_name(table).to_string();
        self.statement.outside_transaction |= index.concurrent;
        if index.concurrent {
            self.lock(SHARE_UPDATE_EXCLUSIVE, &name);
        } else {
            self.advise_concurrently(
                &["index"],
                &format!("blocks writes to `{name}` until the index is built"),
                SHARE,
                table.inh,
            );
        }
    }

    pub fn review_drop_index(&mut self, drop: &pg::DropStmt) {
        self.statement.outside_transaction |= drop.concurrent;
        if !drop.concurrent {
            let is_possible = drop.objects.len() == 1 && drop.behavior() != DropBehavior::DropCascade;
            let subject = "blocks reads and writes of the index's table while it waits and drops";
            self.advise_concurrently(&["index"], subject, ACCESS_EXCLUSIVE, is_possible);
        }
    }

    pub fn review_reindex(&mut self) {
        let subject = "blocks writes, and reads that plan with the index, until it is rebuilt";
        self.advise_concurrently(&["index", "table", "schema", "database"], subject, SHARE, true);
    }

    pub fn review_rename(&mut self, rename: &pg::RenameStmt, table: &pg::RangeVar) {
        let (tokens, name) = (self.tokens, table_name(table));
        let (old, steps) = match rename.rename_type() {
            ObjectType::ObjectColumn => (&rename.subname, Vec::new()),
            ObjectType::ObjectTable | ObjectType::ObjectView | ObjectType::ObjectMatview => {
                let schema = name.schema.as_deref().map(|schema| quote(schema) + ".").unwrap_or_default();
                let view = format!(
                    "CREATE VIEW {schema}{} AS SELECT * FROM {schema}{}",
                    quote(&rename.newname),
                    quote(&name.name)
                );
                (&table.relname, vec![view])
            }
            _ => return,
        };
        let keyword = tokens.find(tokens.statement(), &["rename"]).unwrap_or_default();
        self.advise(Rule::BreaksClients, old, tokens.span(keyword..tokens.statement().end), ACCESS_EXCLUSIVE, &steps);
        self.lock(ACCESS_EXCLUSIVE, &name.to_string());
    }

    pub fn review_alteration(&mut self, alteration: &Alteration<'_>) {
        use AlterTableType as At;
        let (tokens, column) = (self.tokens, &alteration.command.name);
        let alter = tokens.slice(tokens.statement().start..alteration.first);
        let (rule, steps) = match (alteration.command.subtype(), alteration.definition()) {
            (At::AtAddConstraint, Some(NodeEnum::Constraint(constraint))) => {
                match self.safer_constraint(alteration, constraint, alter) {
                    Some(advice) => advice,
                    None => return,
                }
            }
            (At::AtAddColumn, Some(NodeEnum::ColumnDef(column))) => {
                return self.review_new_column(alteration, column, alter);
            }
            (At::AtSetNotNull, _) => {
                let check = alteration.new_name("", &[column], "not_null_check");
                let steps = vec![
                    format!("{alter} ADD CONSTRAINT {check} CHECK ({} IS NOT NULL) NOT VALID", quote(column)),
                    format!("{alter} VALIDATE CONSTRAINT {check}"),
                    tokens.slice(tokens.statement()).to_owned(),
                    format!("{alter} DROP CONSTRAINT {check}"),
                ];
                (Rule::SetNotNull, steps)
            }
            (At::AtAlterColumnType, Some(NodeEnum::ColumnDef(retyped))) => {
                let start = self.token(retyped.type_name.as_ref().map_or(-1, |name| name.location));
                let kind = tokens
                    .slice(start..tokens.find(start..alteration.run.end, &["using"]).unwrap_or(alteration.run.end));
                (Rule::RewritesTable, vec![format!("{alter} ADD COLUMN {} {kind}", quote(&format!("{column}_new")))])
            }
            (
                At::AtSetExpression | At::AtSetLogged | At::AtSetUnLogged | At::AtSetTableSpace | At::AtSetAccessMethod,
                _,
            ) => (Rule::RewritesTable, Vec::new()),
            _ => return,
        };
        self.advise(
            rule,
            &table_name(alteration.table).to_string(),
            tokens.span(alteration.run.clone()),
            alteration.lock(),
            &steps,
        );
    }

    fn safer_constraint(
        &self,
        alteration: &Alteration<'_>,
        constraint: &pg::Constraint,
        alter: &str,
    ) -> Option<(Rule, Vec<String>)> {
        let (tokens, run) = (self.tokens, alteration.run.clone());
        let body = run.start + if constraint.conname.is_empty() { 1 } else { 3 };
        let named = |keys, suffix| alteration.new_name(&constraint.conname, &strings(keys), suffix);
        match constraint.contype() {
            ConstrType::ConstrForeign | ConstrType::ConstrCheck | ConstrType::ConstrNotnull
                if !constraint.skip_validation =>
            {
                let is_key = constraint.contype() == ConstrType::ConstrForeign;
                let name = named(&constraint.fk_attrs, if is_key { "fkey" } else { "check" });
                let unchecked = format!("ADD CONSTRAINT {name} {} NOT VALID", tokens.slice(body..run.end));
                Some((
                    Rule::ConstraintValidates,
                    vec![self.edited(run, &unchecked), format!("{alter} VALIDATE CONSTRAINT {name}")],
                ))
            }
            ConstrType::ConstrExclusion => Some((Rule::UniqueUnderLock, Vec::new())),
            ConstrType::ConstrUnique | ConstrType::ConstrPrimary if constraint.indexname.is_empty() => {
                let is_primary = constraint.contype() == ConstrType::ConstrPrimary;
                let name = if is_primary {
                    alteration.new_name(&constraint.conname, &[], "pkey")
                } else {
                    named(&constraint.keys, "key")
                };
                let keys = tokens.level(body..run.end).find(|at| tokens.kind(*at) == Kind::Open)?;
                let end = if tokens.is(tokens.after(keys), "include") {
                    tokens.after(tokens.after(keys) + 1)
                } else {
                    tokens.after(keys)
                };
                if constraint.without_overlaps || !constraint.options.is_empty() || !constraint.indexspace.is_empty() {
                    return Some((Rule::UniqueUnderLock, Vec::new()));
                }
                let nulls = if constraint.nulls_not_distinct { " NULLS NOT DISTINCT" } else { "" };
                let table = tokens.slice(alteration.name.clone());
                let index =
                    format!("CREATE UNIQUE INDEX CONCURRENTLY {name} ON {table} {}{nulls}", tokens.slice(keys..end));
                let adopt = format!(
                    "ADD CONSTRAINT {name} {} USING INDEX {name}",
                    if is_primary { "PRIMARY KEY" } else { "UNIQUE" }
                );
                Some((Rule::UniqueUnderLock, vec![index, self.edited(run.start..end, &adopt)]))
            }
            _ => None,
        }
    }

    fn review_new_column(&mut self, alteration: &Alteration<'_>, column: &pg::ColumnDef, alter: &str) {
        let (tokens, run) = (self.tokens, alteration.run.clone());
        let constraints: Vec<_> = each!(Constraint in column.constraints).collect();
        let find = |kind| constraints.iter().find(|constraint| constraint.contype() == kind);
        let token = |location: i32| tokens.at_offset(usize::try_from(location).unwrap_or(usize::MAX));
        let start = |constraint: &pg::Constraint| token(constraint.location);
        let extent = |constraint: &pg::Constraint| {
            let own = start(constraint);
            let collation = column.coll_clause.as_ref().map(|clause| token(clause.location));
            own..constraints
                .iter()
                .map(|other| start(other))
                .chain(collation)
                .filter(|at| *at > own)
                .min()
                .unwrap_or(run.end)
        };
        let without = |lowering: &Self, kinds: &[ConstrType]| {
            let dropped: Vec<_> = constraints
                .iter()
                .filter(|other| kinds.contains(&other.contype()))
                .map(|other| extent(other))
                .collect();
            let mut kept = Vec::from_iter(Some(run.clone()));
            for gap in dropped {
                let last = kept.pop().unwrap_or_default();
                kept.extend([last.start..gap.start, gap.end..last.end]);
            }
            let kept: Vec<_> = kept.into_iter().filter(|run| !run.is_empty()).map(|run| tokens.slice(run)).collect();
            lowering.edited(run.clone(), &kept.join(" "))
        };
        let kind = column.type_name.as_ref().map_or("", |name| last_name(&name.names));
        let is_serial = matches!(kind, "serial" | "bigserial" | "smallserial" | "serial2" | "serial4" | "serial8");
        let is_stored = find(ConstrType::ConstrGenerated).is_some_and(|generated| generated.generated_kind != "v");
        let is_required = find(ConstrType::ConstrNotnull).or(find(ConstrType::ConstrPrimary)).is_some();
        let (table, span) = (table_name(alteration.table).to_string(), tokens.span(run.clone()));
        let default = find(ConstrType::ConstrDefault).map(|default| (default, parts!(self; &default.raw_expr)));
        match default {
            _ if is_serial || is_stored || find(ConstrType::ConstrIdentity).is_some() => {
                self.advise(Rule::RewritesTable, &table, span, ACCESS_EXCLUSIVE, &[]);
            }
            Some((default, value)) if value.iter().any(|value| value.holds(&is_volatile)) => {
                let own = extent(default);
                let value = tokens.slice(tokens.find(own.clone(), &["default"]).unwrap_or(own.start)..own.end);
                let bare = without(self, &[ConstrType::ConstrDefault, ConstrType::ConstrNotnull]);
                let steps = [bare, format!("{alter} ALTER COLUMN {} SET {value}", quote(&column.colname))];
                self.advise(Rule::VolatileDefault, &table, span, ACCESS_EXCLUSIVE, &steps);
            }
            Some((_, value)) if !matches!(*value, [Expr { kind: ExprKind::Null, .. }]) => {}
            _ if is_required && find(ConstrType::ConstrGenerated).is_none() => {
                let steps = [without(self, &[ConstrType::ConstrNotnull, ConstrType::ConstrPrimary])];
                self.advise(Rule::RequiredColumn, &column.colname, span, ACCESS_EXCLUSIVE, &steps);
            }
            _ => {}
        }
        if find(ConstrType::ConstrUnique).or(find(ConstrType::ConstrPrimary)).is_some() {
            self.advise(Rule::UniqueUnderLock, &table, span, ACCESS_EXCLUSIVE, &[]);
        }
        // A key on a column that is null in every row needs no check.
        if find(ConstrType::ConstrCheck)
            .or(find(ConstrType::ConstrForeign).and(find(ConstrType::ConstrDefault)))
            .is_some()
        {
            self.advise(Rule::ConstraintValidates, &table, span, ACCESS_EXCLUSIVE, &[]);
        }
    }
}

/// A function that is not built in is volatile unless its author said otherwise.
fn is_volatile(expr: &Expr<'_>) -> bool {
    let ExprKind::Call(call) = expr.kind else { return false };
    builtin(Dialect::Postgres, call.name.name).is_none_or(|known| known.volatile || known.rule.is_some())
}
