//! Judges what is stored in the database, when a query first needs it: views and functions by their definitions, and
//! tables by those that they inherit from or show.

use std::{
    cell::RefCell,
    sync::{Arc, LazyLock, OnceLock},
};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Caller, Rule, TableName,
    bind::Lookup,
    catalog::{Coverage, Function, Shows, Table},
    judge::{Label, Masks, Protection, Refusal, Routine, Stored, TypeClass},
    rewrite::InlinedView,
    rules::access::glob,
    rules::{Rules, access::TablePattern},
    text::{self, deeper},
};

/// The protection of each known table, under each way of treating masks. It is the same for every query.
#[derive(Debug)]
pub(crate) struct Protections(Vec<[OnceLock<Arc<Protection>>; 3]>);

impl Protections {
    pub fn new(rules: &Rules) -> Self {
        Self(rules.known.tables().iter().map(|_| Default::default()).collect())
    }
}

/// The database as one check sees it.
pub(crate) struct Definitions<'r> {
    pub(super) rules: &'r Rules,
    pub(super) caller: &'r Caller,
    masks: Masks,
    protections: &'r Protections,
    /// The tables that are being judged. One that turns up again stands on itself.
    begun: RefCell<FxHashSet<usize>>,
    /// By the function's address. One that is being judged is not harmless.
    routines: RefCell<FxHashMap<usize, Arc<Routine>>>,
    pub(super) inlined: RefCell<FxHashMap<&'r TableName, Option<InlinedView>>>,
}

impl<'r> Definitions<'r> {
    pub fn new(rules: &'r Rules, caller: &'r Caller, protections: &'r Protections) -> Self {
        let masks = if rules.known.coverage == Coverage::Connected { Masks::Applied } else { Masks::Denied };
        let (begun, routines, inlined) = Default::default();
        Self {
            rules,
            caller,
            masks: if caller.unmasked { Masks::Lifted } else { masks },
            protections,
            begun,
            routines,
            inlined,
        }
    }

    /// The same, with masks as a connection would apply them.
    pub fn applying_masks(self) -> Self {
        Self { masks: if self.caller.unmasked { Masks::Lifted } else { Masks::Applied }, ..self }
    }

    fn of_table(&self, table: &'r Table) -> Protection {
        let (rules, TableName { schema, name }) = (self.rules, &table.name);
        let mut protection = Protection::by_name(rules, self.masks, schema.as_deref(), name);
        // `access.tables` can name a table as a query would, wherever on the search path it is.
        let is_on_path = || rules.table(None, name).is_some_and(|found| found.name == table.name);
        if protection.refusal == Some(Refusal::Unlisted(Rule::DeniedTable))
            && is_on_path()
            && rules.access.refusal(None, name).is_none()
        {
            protection.refusal = None;
        }
        if rules.policy.restricts_data() {
            self.inherit(table, &mut protection);
            self.follow_keys(table, &mut protection);
        }
        let by_pattern = |column: &crate::catalog::Column| {
            protection.by_pattern(name, &column.name, Some(TypeClass::of(rules.dialect, column)))
        };
        let mut columns: Vec<_> = if protection.patterns.is_empty() {
            vec![Label::Open; table.columns.len()]
        } else {
            table.columns.iter().map(by_pattern).collect()
        };
        let behind = match &table.shows {
            _ if table.is_view() => self.of_view(table, &mut protection),
            Some(shows) => self.shown(table, shows, &mut protection),
            None => Vec::new(),
        };
        for ((own, behind), column) in
            columns.iter_mut().zip(behind).zip(&table.columns).filter(|((_, behind), _)| !behind.is_open())
        {
            *own = std::mem::take(own).and(behind.as_column(format!("{name}.{}", column.name)));
        }
        if columns.iter().any(|label| !label.is_open()) {
            self.close_generated(table, &mut columns);
            protection.columns = columns;
        }
        protection
    }

    /// A foreign key holds the values of the columns that it points at, and so takes their rules, to any depth.
    fn follow_keys(&self, table: &'r Table, protection: &mut Protection) {
        let (rules, access) = (self.rules, &self.rules.policy.access);
        if access.masks.is_empty() && access.deny_columns.is_empty() {
            return;
        }
        let targets = |table: &'r Table| {
            let keys = table.foreign_keys.iter();
            keys.flat_map(|key| key.columns.iter().zip(&key.references).map(|(own, target)| (own, &key.parent, target)))
        };
        let (mut unread, mut seen) = (Vec::from_iter(targets(table)), FxHashSet::default());
        while let Some((column, parent, target)) = unread.pop() {
            if !seen.insert((column, parent, target)) {
                continue;
            }
            let (schema, mut there) = (parent.schema.as_deref(), Protection::default());
            there.add_patterns(rules, self.masks, schema, &parent.name);
            let governing = there.patterns.iter().filter(|(pattern, _)| glob(pattern, target, true));
            protection.patterns.extend(governing.map(|(_, mask)| (column.clone(), *mask)));
            if *parent != table.name && !protection.key_parents.contains(parent) {
                protection.key_parents.push(parent.clone());
            }
            let further = rules.table(schema, &parent.name).into_iter().flat_map(targets);
            let further = further.filter(|(own, ..)| own.eq_ignore_ascii_case(target));
            unread.extend(further.map(|(_, parent, target)| (column, parent, target)));
        }
    }

    /// A table shows the rows of its partitions and children, and they the columns of their parents.
    fn inherit(&self, table: &'r Table, protection: &mut Protection) {
        let (rules, access) = (self.rules, &self.rules.policy.access);
        for relatives_of in [|table: &'r Table| &table.parents, |table: &'r Table| &table.children] {
            let (mut unread, mut seen) = (Vec::from_iter(relatives_of(table)), FxHashSet::default());
            while let Some(relative) = unread.pop() {
                let (schema, name) = (relative.schema.as_deref(), relative.name.as_str());
                if seen.insert(relative) {
                    protection.add_patterns(rules, self.masks, schema, name);
                    protection.refusal = rules
                        .access
                        .denies_table(schema, name)
                        .then_some(Refusal::Denied(Rule::DeniedTable))
                        .or(protection.refusal);
                    unread.extend(rules.table(schema, name).into_iter().flat_map(relatives_of));
                }
            }
        }
        protection.patterns.sort_by(|a, b| a.0.cmp(&b.0));
        protection.patterns.dedup();
        protection.behind.extend(table.parents.iter().cloned());
        if table.children.is_empty() {
            return;
        }
        // There can be thousands of partitions, so a connection looks up only those that a rule could name.
        let columns = access
            .deny_columns
            .iter()
            .chain(access.masks.keys())
            .flat_map(|pattern| TablePattern::of_column(rules.dialect, pattern));
        let named = access
            .deny_tables
            .iter()
            .map(|pattern| TablePattern::new(rules.dialect, pattern))
            .chain(columns.map(|(table, _)| table));
        for TablePattern { schema, name } in named.filter(|pattern| pattern.name != "*") {
            match name.contains('*') || schema.as_ref().is_some_and(|schema| schema.contains('*')) {
                true => protection.behind.extend(table.children.iter().cloned()),
                false => protection.behind.push(TableName { schema: schema.or(table.name.schema.clone()), name }),
            }
        }
    }

    /// The labels that a table's columns take from the table whose data it shows.
    fn shown(&self, table: &Table, shows: &Shows, protection: &mut Protection) -> Vec<Label> {
        let (Shows::ColumnsOf { table: other, .. } | Shows::AnythingOf(other)) = shows;
        let (behind, entry) = (
            self.protection(other.schema.as_deref(), &other.name),
            self.rules.table(other.schema.as_deref(), &other.name),
        );
        protection.behind.push(other.clone());
        let shows_closed = matches!(shows, Shows::AnythingOf(_)) && !behind.row(entry, &other.name, None).is_open();
        match behind.refusal {
            _ if shows_closed => protection.refusal = Some(Refusal::Denied(Rule::DeniedTable)),
            Some(Refusal::Denied(_)) => protection.refusal = Some(Refusal::Denied(Rule::DeniedTable)),
            Some(_) if !self.rules.access.lists_table(&table.name) => {
                _ = protection.refusal.get_or_insert(Refusal::Unlisted(Rule::DeniedTable))
            }
            _ => {}
        }
        if let Shows::ColumnsOf { rowid, .. } = shows {
            let key = match entry.map(|entry| entry.primary_key.as_slice()) {
                Some([key]) if rowid == "rowid" => key,
                _ => rowid,
            };
            match behind.label(entry, &other.name, key) {
                Label::Open | Label::Null => {}
                Label::Masked(masking) => protection.patterns.push(("rowid".to_owned(), Some(masking.mask))),
                Label::Closed(_) => protection.patterns.push(("rowid".to_owned(), None)),
            }
        }
        table.columns.iter().map(|column| behind.label(entry, &other.name, &column.name)).collect()
    }

    /// A column that is worked out from a closed or masked one gives it away, unless it has a mask of its own.
    fn close_generated(&self, table: &Table, labels: &mut [Label]) {
        let syntax = self.stored_syntax();
        // A generated column can build on the generated ones before it.
        for (position, column) in table.columns.iter().enumerate() {
            let Some(expression) =
                column.generated.as_ref().filter(|_| labels.get(position).is_some_and(Label::is_open))
            else {
                continue;
            };
            let names: Option<Vec<_>> =
                text::tokenize(expression, syntax).ok().filter(|tokens| !tokens.list.is_empty()).map(|tokens| {
                    tokens
                        .statement()
                        .filter(|at| tokens.is_name(*at))
                        .map(|at| text::unquote(tokens.word(at)).into_owned())
                        .collect()
                });
            let is_used = |name: &str| {
                names.as_ref().is_none_or(|names| names.iter().any(|used| used.eq_ignore_ascii_case(name)))
            };
            let source = table
                .columns
                .iter()
                .zip(labels.iter())
                .find(|(source, label)| !label.is_open() && is_used(&source.name));
            let rule = source
                .map(|(_, label)| if matches!(label, Label::Masked(_)) { Rule::MaskedUse } else { Rule::DeniedColumn });
            if let Some((rule, label)) = rule.zip(labels.get_mut(position)) {
                *label = Label::closed(rule, format!("{}.{}", table.name.name, column.name), None);
            }
        }
    }

    /// The engine prints a definition in its plain form, whatever the session's settings.
    pub(super) fn stored_syntax(&self) -> crate::syntax::Syntax {
        crate::syntax::Syntax::new(self.rules.dialect, crate::Placeholders::Native, "")
    }
}

impl Stored for Definitions<'_> {
    fn protection(&self, schema: Option<&str>, name: &str) -> Arc<Protection> {
        static PLAIN: LazyLock<Arc<Protection>> = LazyLock::new(Arc::default);
        let known = &self.rules.known;
        let position = if known.tables().is_empty() {
            None
        } else {
            known.position(self.rules.access.schema_of(schema, name), name)
        };
        let entry = position
            .and_then(|position| Some((position, known.tables().get(position)?, self.protections.0.get(position)?)));
        let Some((position, table, [applied, denied, lifted])) = entry else {
            let protection = Protection::by_name(self.rules, self.masks, schema, name);
            return if protection.refusal.is_none() && protection.is_plain() {
                PLAIN.clone()
            } else {
                protection.into()
            };
        };
        let kept = match self.masks {
            Masks::Applied => applied,
            Masks::Denied => denied,
            Masks::Lifted => lifted,
        };
        if let Some(protection) = kept.get() {
            return protection.clone();
        }
        if !self.begun.borrow_mut().insert(position) {
            return Protection {
                refusal: self.rules.policy.restricts_data().then_some(Refusal::Opaque),
                ..Protection::default()
            }
            .into();
        }
        let protection = Arc::new(deeper(|| self.of_table(table)));
        kept.get_or_init(|| protection).clone()
    }

    fn routine(&self, function: &Function) -> Arc<Routine> {
        let address = std::ptr::from_ref(function).addr();
        let calls_itself = Routine { fault: Some("it calls itself"), ..Routine::default() };
        match self.routines.borrow_mut().entry(address) {
            std::collections::hash_map::Entry::Occupied(known) => return known.get().clone(),
            std::collections::hash_map::Entry::Vacant(entry) => entry.insert(calls_itself.into()),
        };
        let routine = Arc::new(deeper(|| self.of_function(function)));
        self.routines.borrow_mut().insert(address, routine.clone());
        routine
    }
}

impl<'r: 'a, 'a> Lookup<'a> for Definitions<'r> {
    fn table(&self, schema: Option<&str>, name: &str) -> Option<&'a Table> {
        self.rules.table(schema, name)
    }

    fn left_out(&self, table: &Table) -> Vec<usize> {
        let protection = self.protection(table.name.schema.as_deref(), &table.name.name);
        let closed = protection.columns.iter().enumerate().filter(|(_, label)| matches!(label, Label::Closed(_)));
        closed.map(|(position, _)| position).collect()
    }

    fn watches(&self, column: &str) -> bool {
        self.rules.access.watches(column)
    }

    fn has_column_rules(&self) -> bool {
        self.rules.policy.restricts_data()
    }

    fn has_masks(&self) -> bool {
        self.masks == Masks::Applied && !self.rules.policy.access.masks.is_empty()
    }

    fn takes_row(&self, name: &str) -> bool {
        self.rules.functions.takes_row(name)
    }
}
