//! The fifth stage: a list of edits to the text, for stars, tenants and the limit, applied once. The reads that count
//! and sample a write's rows are built from the edited statement.

mod edits;
mod fallible;
mod join_counts;
mod limit;
mod order;
mod outputs;
mod qualifiers;
mod reads;
mod searches;
mod selection;
mod stars;
mod tenant_inserts;
pub(crate) mod tenant_sql;
mod tenants;
mod writes;

use std::borrow::Cow;

pub(crate) use self::{edits::amend, tenants::InlinedView};
use self::{
    edits::{Edits, Mark},
    tenants::Tenants,
};
use crate::{
    Limits, Write,
    bind::TableUse,
    finding::Stop,
    judge::{Judged, Subject, tenancy::Owner},
    plan::Places,
    rules::{Rules, limit::Runnable},
    text::Tokens,
};

/// What a statement becomes.
#[derive(Default)]
pub(crate) struct Rewritten {
    pub runnable: Runnable,
    pub writes: Vec<Write>,
    pub places: Places,
    pub has_subquery: bool,
}

/// All that the edits of one statement depend on.
#[derive(Clone, Copy)]
pub(crate) struct Rewriter<'r, 'a> {
    pub subject: Subject<'r, 'a>,
    pub judged: &'r Judged<'r>,
    pub rules: &'r Rules,
    pub tenant: Option<&'r str>,
    /// Under tenancy, the filtered definition of each view, by the index of its use.
    pub views: &'r [Option<InlinedView>],
    /// The result has masked outputs, whose positions no star may shift.
    pub has_masks: bool,
    /// The statement is a view's definition, which will stand within another.
    pub is_view: bool,
}

/// A read that needs nothing but its limit. With no limits, it gets none.
pub(crate) fn plain_read(tokens: &Tokens<'_>, limits: Option<&Limits>) -> Runnable {
    let mut edits = Edits::new(tokens);
    let row_limit = limits.map(|limits| limit::add(&mut edits, limits));
    runnable(edits, row_limit).0
}

fn runnable(edits: Edits<'_>, row_limit: Option<u64>) -> (Runnable, Vec<(Mark, std::ops::Range<usize>)>) {
    let (query, marks) = edits.apply();
    (Runnable { query, row_limit, probe: limit::probe(&marks), dry_run: Vec::new() }, marks)
}

impl<'r, 'a> Rewriter<'r, 'a> {
    /// The caller's statement, with a limit if `limits` is given.
    pub fn statement(self, limits: Option<&Limits>) -> Result<Rewritten, Stop> {
        let tenants = Tenants::new(self);
        let mut edits = self.data_edits(tenants.as_ref())?;
        if tenants.is_some() {
            outputs::keep_names(self, &mut edits);
        }
        order::reorder(self, &mut edits)?;
        let (writes, dry_run) = writes::plan(self, tenants.as_ref(), &edits);
        writes::finish(self, tenants.as_ref(), &mut edits);
        let row_limit = limits.map(|limits| limit::add(&mut edits, limits));
        let (runnable, marks) = runnable(edits, row_limit);
        let bound = self.subject.bound;
        let targets: usize = bound.changes.iter().map(|change| change.targets.len()).sum();
        let has_subquery = targets > 0 && (bound.tables.len() > targets || bound.changes.len() > 1);
        Ok(Rewritten {
            runnable: Runnable { dry_run, ..runnable },
            places: writes::places(self, &marks),
            writes,
            has_subquery,
        })
    }

    /// A view's definition, filtered by tenant, as it can stand in another statement.
    pub fn view(self, columns: &[crate::catalog::Column]) -> Result<InlinedView, Stop> {
        let tenants = Tenants::new(self);
        let mut edits = self.data_edits(tenants.as_ref())?;
        tenants::qualify_tables(self, &mut edits);
        outputs::blank_closed(self, &mut edits);
        Ok(tenants::inlined(self, edits.apply().0, columns))
    }

    /// The edits that hold for every read built from the statement too.
    fn data_edits(self, tenants: Option<&Tenants<'r, 'a>>) -> Result<Edits<'r>, Stop> {
        let mut edits = Edits::new(self.subject.tokens);
        let spelled = stars::spell_out(self, &mut edits);
        let is_filtered = self.judged.owners.iter().any(|owner| !matches!(owner, Owner::Shared));
        if !spelled.is_empty() || tenants.is_some() && is_filtered {
            qualifiers::require_distinct(self)?;
        }
        if let Some(tenants) = tenants {
            qualifiers::rename_namesakes(self, &mut edits);
            tenants.filter_reads(&mut edits)?;
            tenants.fill_inserts(&mut edits)?;
        }
        stars::close_short_forms(&spelled, &mut edits);
        Ok(edits)
    }

    /// The name that qualifies a table's columns, once it is edited.
    fn alias<'t>(self, table: &TableUse<'t>) -> Cow<'t, str> {
        if self.is_renamed(table) { format!("sandal_table_{}", table.index).into() } else { table.alias().into() }
    }

    fn is_renamed(self, table: &TableUse<'_>) -> bool {
        self.judged.namesakes.binary_search(&table.index).is_ok()
    }

    /// A name in quotes, as the caller's driver must be given it.
    fn quote(self, name: &str) -> String {
        self.escaped(self.rules.dialect.quote(name))
    }

    fn escaped(self, sql: String) -> String {
        crate::text::placeholders::escaped(sql, self.subject.tokens.syntax.placeholders)
    }
}
