//! The actions of an ALTER TABLE.

use super::Reader;
use crate::{
    Loss, Rule, TableName,
    finding::Stop,
    name::Object,
    text::{Kind, Run, unquote},
};

/// Table options that change how rows are stored, and never which.
const OPTIONS: &[&str] = &[
    "algorithm",
    "lock",
    "comment",
    "default",
    "character",
    "charset",
    "collate",
    "row_format",
    "key_block_size",
    "compression",
    "stats_persistent",
    "stats_auto_recalc",
    "stats_sample_pages",
    "checksum",
    "max_rows",
    "min_rows",
    "avg_row_length",
    "pack_keys",
    "delay_key_write",
    "page_compressed",
    "page_compression_level",
    "page_checksum",
    "auto_increment",
    "engine",
];
const MAINTENANCE: &[&str] = &[
    "force",
    "order",
    "enable",
    "disable",
    "analyze",
    "check",
    "optimize",
    "rebuild",
    "repair",
    "reorganize",
    "coalesce",
    "partition",
    "remove",
    "encryption",
    "tablespace",
];

impl Reader<'_> {
    /// `ignore` is the place of that keyword, if the statement has it.
    pub fn alter_table(&mut self, name: usize, ignore: Option<usize>) -> Result<(), Stop> {
        let (tokens, end) = (self.tokens, self.tokens.statement().end);
        let (table, name) = self.table(name)?;
        if let Some(at) = ignore {
            let subject = format!("each row of `{table}` that does not fit its new definition");
            self.statement.grave_fact(Rule::DropsObject, &subject, Some(tokens.span(at..at + 1)), "drop rows");
            self.statement.lose(Loss::Misfits(table.clone()));
        }
        self.named_columns(&table, name.end..end);
        self.table_definitions(name.clone(), name.end..end)?;
        for action in tokens.split(name.end..end) {
            self.action(&table, action.clone())?;
            // Lists of partitions and of sort keys have commas of their own.
            if tokens.is(action.start + 1, "partition") || tokens.is(action.start, "order") {
                let later = tokens.level(action.end..end).find(|at| {
                    tokens.is_any(*at, &["drop", "change", "rename", "add", "alter", "convert", "modify", "engine"])
                });
                return later.map_or(Ok(()), |at| Err(tokens.unexpected(at)));
            }
        }
        Ok(())
    }

    /// What an action can destroy. `rest` starts at the name of the object that it is about.
    fn loss(&self, table: &TableName, verb: &str, object: &Object, rest: Run) -> Option<Loss> {
        let (tokens, table) = (self.tokens, table.clone());
        let is_blackhole = |at: usize| unquote(tokens.word(at)).eq_ignore_ascii_case("blackhole");
        Some(match (verb, object.kind.as_str()) {
            ("drop", "column") => Loss::Column(table, object.name.clone()),
            ("drop" | "truncate" | "discard", "partition") => {
                let first = self.skip(rest.start, &["if", "exists", "all"]);
                let names = tokens.split(first..tokens.statement().end).into_iter().filter(|run| !run.is_empty());
                Loss::Partitions(table, names.map(|run| unquote(tokens.word(run.start)).into_owned()).collect())
            }
            ("change" | "modify", "column") => {
                let start = rest.start + if verb == "change" { 2 } else { 1 };
                let is_of_type = |at: &usize| {
                    *at == start
                        || tokens.kind(*at) == Kind::Open
                        || tokens.is_any(
                            *at,
                            &["unsigned", "signed", "zerofill", "precision", "varying", "character", "set", "charset"],
                        )
                        || tokens.follows(*at, &["set", "charset"])
                };
                let end = tokens.after(tokens.level(start..rest.end).take_while(is_of_type).last()?);
                Loss::Retyped {
                    table,
                    column: object.name.clone(),
                    to: tokens.slice(start..end).to_owned(),
                    using: None,
                }
            }
            ("discard", _) => Loss::Table(table),
            _ if (verb == "engine" || OPTIONS.contains(&verb)) && rest.clone().any(is_blackhole) => Loss::Table(table),
            _ => return None,
        })
    }

    fn action(&mut self, table: &TableName, run: Run) -> Result<(), Stop> {
        let (tokens, first) = (self.tokens, run.start);
        let span = Some(tokens.span(run.clone()));
        let (kind, subject) = match tokens.word(first + 1).to_ascii_lowercase().as_str() {
            "index" | "key" => ("index", first + 2),
            "constraint" | "check" => ("constraint", first + 2),
            "primary" | "foreign" => ("constraint", first + 3),
            "partition" => ("partition", first + 2),
            "system" if tokens.word(first + 2).eq_ignore_ascii_case("versioning") => ("history", run.end),
            _ => ("column", self.skip(first + 1, &["column", "if", "exists"])),
        };
        let object = Object::new(kind, if subject < run.end { unquote(tokens.word(subject)) } else { "".into() });
        let has = |words: &[&str]| tokens.find(first + 1..run.end, words).is_some();
        let word = if tokens.get(first).is_word() { tokens.word(first).to_ascii_lowercase() } else { String::new() };
        let is_sqlite_action = matches!(&*word, "add" | "drop" | "rename" | "alter");
        if run.len() < 2 && word != "force" || !self.is_mysql() && !is_sqlite_action {
            return Err(tokens.unexpected(if is_sqlite_action { first + 1 } else { first }));
        }
        if let Some(loss) = self.loss(table, &word, &object, subject..run.end) {
            self.statement.lose(loss);
        }
        let rule = match word.as_str() {
            "add" => Rule::ChangesSchema,
            "alter" if !(has(&["drop"]) || has(&["not"]) && has(&["enforced"])) => Rule::ChangesSchema,
            "drop" | "alter" => {
                let object =
                    if word == "alter" && kind == "column" { Object::new("default", object.name) } else { object };
                self.statement.destroy(Rule::DropsObject, &[object], tokens.follows(run.end, &["cascade"]), span);
                return Ok(());
            }
            "truncate" | "discard" => {
                self.statement.destroy(Rule::Truncates, &[Object::new("table", table)], false, span);
                return Ok(());
            }
            "rename" if tokens.is_any(first + 1, &["to", "as"]) || !has(&["to"]) => {
                self.table(self.skip(first + 1, &["to", "as"]))?;
                self.rename_table(table, run);
                return Ok(());
            }
            "rename" => {
                self.statement.alter(Rule::Renames, &object, span);
                return Ok(());
            }
            "change" | "modify" => {
                self.statement.alter(Rule::Retypes, &object, span);
                return Ok(());
            }
            // Rows move between two tables.
            "exchange" | "convert" if has(&["table"]) => {
                let other = tokens.find(run.clone(), &["table"]).unwrap_or(first);
                for table in [table, &self.table(other + 1)?.0] {
                    self.statement.expose(table.schema.as_deref(), &table.name, span);
                }
                self.statement.alter(Rule::ReplacesObject, &Object::new("table", table), span);
                return Ok(());
            }
            // Another character set or engine can lose values.
            word if matches!(word, "convert" | "engine") || OPTIONS.contains(&word) && has(&["engine"]) => {
                self.statement.alter(Rule::Retypes, &Object::new("table", table), span);
                return Ok(());
            }
            "import" => Rule::FileAccess,
            word if OPTIONS.contains(&word) && has(&["union", "connection"]) => Rule::RemoteAccess,
            word if OPTIONS.contains(&word) => Rule::ChangesSchema,
            word if MAINTENANCE.contains(&word) => Rule::Maintenance,
            _ => Rule::UnknownStatement,
        };
        let subject = if rule == Rule::ChangesSchema {
            "`ALTER TABLE`".to_owned()
        } else {
            format!("ALTER TABLE {}", word.to_uppercase())
        };
        self.statement.fact(rule, &subject, span);
        Ok(())
    }
}
