//! Names that the catalog lacks, and what was probably meant. A hint never names what is closed.

use super::{Judge, Label, Stored};
use crate::{
    Finding, Rule, TableName,
    bind::{Columns, Origin, Problem, Quirks, Relation},
    catalog::Table,
    finding::excerpt,
    name::{folded, nearest},
    parse::tree::Name,
    rules::Rules,
    text::{Kind, Run, Tokens, as_typed},
};

/// A longer list of names helps nobody.
const MOST_NAMES: usize = 30;

/// The tables that SQLite has without their being in its schema.
const SQLITE_BUILT_IN: &[&str] = &["dbstat", "json_each", "json_tree", "jsonb_each", "jsonb_tree", "generate_series"];

impl<'a> Judge<'_, 'a, '_> {
    pub(super) fn knows_every_table(&self) -> bool {
        self.rules.checks_names
    }

    /// On a connection the server is the judge of names.
    pub(super) fn names(&mut self) {
        if !self.knows_every_table() || self.report.refusals() > 0 {
            return;
        }
        let mut problems: Vec<_> = self.bound.problems.iter().collect();
        // An unknown table can have any column, so its own finding comes first.
        problems.sort_by_key(|problem| !matches!(problem, Problem::UnknownTable(_)));
        let findings: Vec<_> = problems.into_iter().filter_map(|problem| self.problem(problem)).take(4).collect();
        findings.into_iter().for_each(|finding| self.report.add(finding));
    }

    fn problem(&self, problem: &Problem<'a>) -> Option<Finding> {
        match problem {
            Problem::UnknownTable(name) => self.unknown_table(name),
            Problem::UnknownColumn(name, in_sight) => self.unknown_column(name, in_sight),
            Problem::AmbiguousColumn(name, relations) => {
                let spellings: Vec<_> = relations
                    .iter()
                    .filter(|relation| !relation.qualifier().is_empty())
                    .map(|relation| self.qualified(relation, name.name))
                    .collect();
                Some(
                    self.finding(Rule::AmbiguousColumn, name)
                        .hinting(format!("say which you mean: {}", either(&spellings))),
                )
            }
            Problem::UnknownLabel(origin, run) => self.unknown_label(origin, run),
        }
    }

    fn finding(&self, rule: Rule, name: &Name<'_>) -> Finding {
        let subject = TableName::new(name.qualifier, if name.name.is_empty() { "*" } else { name.name });
        Finding::new(rule, &subject.to_string(), self.tokens.place(&name.run))
    }

    fn typed(&self, name: &str) -> String {
        excerpt(&as_typed(self.rules.dialect, name))
    }

    fn qualified(&self, relation: &Relation<'_>, column: &str) -> String {
        match relation.qualifier() {
            "" => self.typed(column),
            qualifier => format!("{}.{}", self.typed(qualifier), self.typed(column)),
        }
    }

    pub(super) fn unknown_table(&self, name: &Name<'_>) -> Option<Finding> {
        let lower = folded(name.name);
        let is_built_in = self.rules.dialect == crate::Dialect::Sqlite
            && (lower.starts_with("pragma_") || SQLITE_BUILT_IN.contains(&&*lower));
        // MariaDB's `seq_1_to_10`.
        let is_series = self.rules.known.server.is_mariadb()
            && lower.strip_prefix("seq_").is_some_and(|rest| rest.contains("_to_") && rest.ends_with(char::is_numeric));
        if is_built_in || is_series || self.rules.access.is_system_table(name.qualifier, name.name) {
            return None;
        }
        let finding = self.finding(Rule::UnknownTable, name);
        let is_near = |table: &&Table| nearest(name.name, [table.name.name.as_str()]).is_some();
        let near: Vec<_> =
            listed_tables(self.rules).filter(is_near).filter(|table| is_open(self.stored, table)).collect();
        let best = nearest(name.name, near.iter().map(|table| table.name.name.as_str()));
        let meant: Vec<_> = near
            .iter()
            .filter(|table| Some(table.name.name.as_str()) == best)
            .take(3)
            .map(|table| table_as_typed(self.rules, table))
            .collect();
        Some(if meant.is_empty() { finding } else { finding.hinting(format!("did you mean {}?", either(&meant))) })
    }

    fn unknown_column(&self, name: &Name<'_>, in_sight: &[&Relation<'a>]) -> Option<Finding> {
        let (finding, quirks) = (self.finding(Rule::UnknownColumn, name), Quirks::of(self.rules.dialect));
        let is_meant = |relation: &&Relation<'_>| {
            name.qualifier.is_none_or(|qualifier| quirks.same(relation.qualifier(), qualifier))
        };
        let columns = |relation: &&Relation<'a>| self.open_columns(relation);
        let own: Vec<&str> =
            in_sight.iter().copied().filter(is_meant).flat_map(|relation| columns(&relation)).collect();
        let near = nearest(name.name, own.iter().copied());
        if quirks.unknown_quoted_name_is_text && is_text(self.tokens, name, near.is_some()) {
            return None;
        }
        let is_alike = |column: &&str| letters(column) == letters(name.name);
        let elsewhere: Vec<_> = in_sight
            .iter()
            .filter(|relation| !is_meant(relation))
            .filter_map(|relation| Some(self.qualified(relation, columns(relation).into_iter().find(is_alike)?)))
            .collect();
        let mut hints = Vec::new();
        if near.is_none() && is_text(self.tokens, name, true) {
            hints.push("double quotes make a name, and a string takes single ones".to_owned());
        }
        match near {
            Some(column) if is_alike(&column) || elsewhere.is_empty() => {
                hints.push(format!("did you mean `{}`?", self.typed(column)))
            }
            _ if !elsewhere.is_empty() => hints.push(format!("did you mean {}?", either(&elsewhere))),
            _ => {}
        }
        if elsewhere.is_empty() && !near.as_ref().is_some_and(is_alike) {
            hints.extend(self.tables_with(name.name));
        }
        if name.qualifier.is_some() && !in_sight.iter().any(is_meant) && !in_sight.is_empty() {
            let aliases: Vec<_> = in_sight
                .iter()
                .filter(|relation| !relation.qualifier().is_empty())
                .map(|relation| self.typed(relation.qualifier()))
                .collect();
            hints.push(format!("a column here is qualified by {}", either(&aliases)));
        } else if hints.is_empty() && !own.is_empty() {
            let names: Vec<_> = own.iter().take(MOST_NAMES).map(|column| self.typed(column)).collect();
            hints.push(format!(
                "the columns here are `{}`{}",
                names.join("`, `"),
                if own.len() > MOST_NAMES { " and more" } else { "" }
            ));
        }
        Some(if hints.is_empty() { finding } else { finding.hinting(hints.join("; ").replace("?; ", "? Or ")) })
    }

    /// Says which other tables have a column.
    fn tables_with(&self, name: &str) -> Option<String> {
        let wanted = letters(name);
        let mut owners = listed_tables(self.rules).filter_map(|table| {
            let is_alike =
                |own: &str| own.len() >= wanted.len() && own.len() <= 2 * wanted.len() && letters(own) == wanted;
            let position = table.columns.iter().position(|column| is_alike(&column.name) && !column.is_ungranted)?;
            let protection = self.stored.protection(table.name.schema.as_deref(), &table.name.name);
            let is_open = protection.refusal.is_none() && !matches!(protection.at(position), Label::Closed(_));
            is_open.then_some((table, table.columns.get(position)?))
        });
        let (first, column) = owners.next()?;
        let tables: Vec<_> = [first]
            .into_iter()
            .chain(owners.map(|(table, _)| table).take(3))
            .map(|table| table_as_typed(self.rules, table))
            .collect();
        Some(format!(
            "`{}` is a column of {}, which the query would have to join",
            self.typed(&column.name),
            either(&tables)
        ))
    }

    fn open_columns(&self, relation: &Relation<'a>) -> Vec<&'a str> {
        match relation.columns {
            Columns::Table(table) => {
                let columns = table.entry.iter().flat_map(|entry| &entry.columns).enumerate();
                let open = columns.filter(|(position, column)| {
                    !column.is_ungranted
                        && !column.is_hidden
                        && !matches!(self.protection(table).at(*position), Label::Closed(_))
                });
                open.map(|(position, column)| table.column_name(position, column)).collect()
            }
            Columns::Query(outputs) => {
                outputs.iter().filter(|output| output.is_present()).filter_map(|output| output.name).collect()
            }
            Columns::Function(names, _) => names.to_vec(),
        }
    }

    fn unknown_label(&self, origin: &Origin<'_>, run: &Run) -> Option<Finding> {
        let labels: Vec<_> =
            origin.column.labels.iter().take(MOST_NAMES).map(|label| format!("'{}'", excerpt(label))).collect();
        let finding = Finding::new(
            Rule::UnknownLabel,
            &format!("{}.{}", origin.table.name().name, origin.column.name),
            self.tokens.place(run),
        );
        Some(finding.hinting(format!("its labels are {}", labels.join(", "))))
    }
}

/// SQLite takes `"active"` for a string if no column has that name. It is a slip where a column would stand, and one
/// has nearly that name.
fn is_text(tokens: &Tokens<'_>, name: &Name<'_>, has_near_column: bool) -> bool {
    let at = name.run.start;
    let is_compared = tokens.kind(at.wrapping_sub(1)) == Kind::Operator
        || tokens.follows(at, &["like", "glob", "then", "else", "between"]);
    let is_listed = tokens
        .before(at)
        .find(|at| tokens.kind(*at) == Kind::Open)
        .is_some_and(|open| tokens.follows(open, &["in", "values"]));
    name.run.len() == 1 && tokens.word(at).starts_with('"') && (is_compared || is_listed || !has_near_column)
}

/// A name without what its style adds: `UnitPrice` and `unit_price` have the same letters.
fn letters(name: &str) -> String {
    folded(name).replace(['_', ' ', '-'], "")
}

fn either(names: &[String]) -> String {
    format!("`{}`", names.join("` or `"))
}

fn listed_tables(rules: &Rules) -> impl Iterator<Item = &Table> {
    rules.known.tables().iter().map(AsRef::as_ref).filter(|table| !table.is_ungranted && !table.is_partition)
}

fn is_open(stored: &dyn Stored, table: &Table) -> bool {
    stored.protection(table.name.schema.as_deref(), &table.name.name).refusal.is_none()
}

/// A table's name as a query must write it, with its schema if the search path does not find it.
pub(crate) fn table_as_typed(rules: &Rules, table: &Table) -> String {
    let name = as_typed(rules.dialect, &table.name.name);
    match &table.name.schema {
        Some(schema) if rules.table(None, &table.name.name).is_none_or(|found| found.name != table.name) => {
            format!("{}.{name}", as_typed(rules.dialect, schema))
        }
        _ => name.into_owned(),
    }
}

/// Gives a syntax error a hint if a keyword at its place is the name of a table or a column.
pub(crate) fn keyword_as_name(finding: Finding, tokens: &Tokens<'_>, rules: &Rules, stored: &dyn Stored) -> Finding {
    if finding.rule != Rule::SyntaxError || finding.hint != Rule::SyntaxError.hint() {
        return finding;
    }
    let Some(failed) = finding.span.map(|span| tokens.at_offset(span.start)) else { return finding };
    let name_of = |at: usize| {
        let word = tokens.word(at);
        if !tokens.get(at).is_word() || as_typed(rules.dialect, &word.to_lowercase()) == word.to_lowercase() {
            return None;
        }
        let is_table = tokens.follows(at, &["from", "join", "into", "update", "table"]);
        let known = listed_tables(rules).find_map(|table| {
            let column = table.columns.iter().position(|column| !is_table && column.name.eq_ignore_ascii_case(word));
            let is_named = table.name.name.eq_ignore_ascii_case(word);
            let protection = (is_named || column.is_some())
                .then(|| stored.protection(table.name.schema.as_deref(), &table.name.name))?;
            match column {
                _ if protection.refusal.is_some() => None,
                Some(position) if matches!(protection.at(position), Label::Closed(_)) => None,
                Some(position) => table.columns.get(position).map(|column| column.name.clone()),
                None => Some(table.name.name.clone()),
            }
        });
        let ends_clause =
            tokens.is_any(at, &["where", "select", "set", "on", "limit", "join"]) || tokens.is(at + 1, "by");
        known.or((is_table && !ends_clause).then(|| word.to_owned()))
    };
    match [failed, failed.wrapping_sub(1)].into_iter().find_map(name_of) {
        Some(name) => finding.hinting(format!(
            "`{name}` is a keyword: as a name, write it in quotes, as {}",
            rules.dialect.quote(&name)
        )),
        None => finding,
    }
}
