//! CREATE, ALTER, DROP, TRUNCATE and RENAME.

use super::{Reader, sort_keys};
use crate::{
    Loss, Rule, TableName,
    finding::Stop,
    name::Object,
    parse::Purpose,
    text::{Kind, Run, Tokens, unquote},
};

pub(super) const STORED_CODE: &[&str] = &["trigger", "procedure", "function", "event", "package", "library"];
const SCHEMA_OBJECTS: &[&str] = &["table", "tables", "view", "index", "sequence", "database", "schema"];
const MANAGED: &[(Rule, &[&str])] = &[
    (Rule::StoredCode, STORED_CODE),
    (Rule::Accounts, &["user", "role"]),
    (Rule::ServerSettings, &["tablespace", "logfile", "resource", "reference", "instance"]),
    (Rule::RemoteAccess, &["server"]),
    (Rule::SessionControl, &["prepare"]),
];
const MODIFIERS: &[&str] = &[
    "or",
    "replace",
    "temp",
    "temporary",
    "unique",
    "fulltext",
    "spatial",
    "vector",
    "virtual",
    "aggregate",
    "online",
    "ignore",
    "undo",
    "sql",
    "security",
    "definer",
    "invoker",
    "algorithm",
];
/// Storage engines that keep their rows in the server's own tables.
const LOCAL_ENGINES: &[&str] =
    &["innodb", "myisam", "aria", "memory", "heap", "archive", "csv", "rocksdb", "ndb", "ndbcluster", "blackhole"];
const LOCAL_MODULES: &[&str] = &["fts3", "fts4", "fts5", "rtree", "rtree_i32", "geopoly"];

/// The word that says what kind of object a CREATE, ALTER or DROP is about.
pub(super) fn object_keyword(tokens: &Tokens<'_>, verb: usize) -> Option<usize> {
    // `=` leads to an algorithm's name, or to an account with its host.
    let is_value = |at: usize| {
        tokens.is(at, "=") || tokens.follows(at, &["="]) || matches!(tokens.kind(at), Kind::Variable | Kind::Open)
    };
    tokens.level(verb + 1..tokens.statement().end).find(|at| !tokens.is_any(*at, MODIFIERS) && !is_value(*at))
}

impl Reader<'_> {
    /// The object's keyword and where its name starts, unless the statement is settled by that keyword alone.
    fn schema_object(&mut self, verb: usize) -> Result<Option<(usize, usize)>, Stop> {
        let tokens = self.tokens;
        let keyword = object_keyword(tokens, verb).ok_or_else(|| tokens.unexpected(tokens.list.len()))?;
        let name = match tokens.is(keyword + 1, "if") {
            true => self.skip(keyword + 2, &["not", "exists"]),
            false => keyword + 1,
        };
        let is_known = self.is_mysql() || tokens.is_any(keyword, &["table", "view", "index", "trigger"]);
        if !is_known || name >= tokens.statement().end {
            return Err(tokens.unexpected(if is_known { name } else { keyword }));
        }
        if tokens.is_any(keyword, SCHEMA_OBJECTS) {
            return Ok(Some((keyword, name)));
        }
        let (rule, _) = MANAGED
            .iter()
            .find(|(_, words)| tokens.is_any(keyword, words))
            .ok_or_else(|| tokens.unexpected(keyword))?;
        let words = format!("{} {}", tokens.word(verb), tokens.word(keyword)).to_uppercase();
        let span = Some(tokens.span(verb..keyword + 1));
        match *rule {
            Rule::Accounts if tokens.is(verb, "drop") => {
                self.statement.grave_fact(Rule::Accounts, &words, span, &words)
            }
            rule => self.statement.fact(rule, &words, span),
        }
        Ok(None)
    }

    pub fn create(&mut self, verb: usize) -> Result<(), Stop> {
        let (tokens, end) = (self.tokens, self.tokens.statement().end);
        let Some((keyword, name)) = self.schema_object(verb)? else { return Ok(()) };
        let kind = tokens.word(keyword).to_ascii_lowercase();
        let (replaces, span) = (tokens.are(verb + 1, &["or", "replace"]), Some(tokens.span(verb..keyword + 1)));
        let (object, name) =
            if matches!(&*kind, "index" | "database" | "schema") { self.name(name)? } else { self.table(name)? };
        match kind.as_str() {
            "database" | "schema" if replaces => return self.drop_database(&object.name, verb),
            "database" | "schema" => self.statement.schema(&object.name, Some(tokens.span(name))),
            "view" => self.view_query(name.end)?,
            "index" => {
                let on = tokens.find(name.end..end, &["on"]).ok_or_else(|| tokens.unexpected(name.end))?;
                let (table, name) = self.table(on + 1)?;
                if tokens.kind(name.end) != Kind::Open {
                    return Err(tokens.unexpected(name.end));
                }
                // MySQL's `name(10)` is a prefix, and an expression stands in brackets of its own.
                let keys = sort_keys(tokens, tokens.inside(name.end))
                    .filter(|key| !self.is_mysql() || tokens.kind(key.start) == Kind::Open);
                let exprs: Vec<_> = keys.chain(tokens.find(name.end..end, &["where"]).map(|at| at + 1..end)).collect();
                self.named_columns(&table, name.end..end);
                self.definition(Some(name), &exprs)?;
            }
            "table" => self.create_table(name)?,
            "sequence" => {}
            _ => return Err(tokens.unexpected(keyword)),
        }
        if replaces {
            self.statement.alter(Rule::ReplacesObject, &Object::new(&kind, &object), span);
            if kind == "table" {
                self.statement.lose(Loss::Table(object));
            }
        } else {
            self.statement.fact(Rule::ChangesSchema, &format!("`CREATE {}`", kind.to_uppercase()), span);
        }
        Ok(())
    }

    fn view_query(&mut self, after_name: usize) -> Result<(), Stop> {
        let (tokens, end) = (self.tokens, self.tokens.statement().end);
        let keyword = if tokens.kind(after_name) == Kind::Open { tokens.after(after_name) } else { after_name };
        if !tokens.is(keyword, "as") {
            return Err(tokens.unexpected(keyword));
        }
        let checks = tokens.are(end.saturating_sub(2), &["check", "option"]);
        let end = if checks { end - 3 - usize::from(!tokens.is(end - 3, "with")) } else { end };
        self.add_query(keyword + 1..end, Purpose::Stored)
    }

    fn create_table(&mut self, name: Run) -> Result<(), Stop> {
        let (tokens, end) = (self.tokens, self.tokens.statement().end);
        let starts_query = |at: &usize| {
            let first = (*at..end).find(|at| tokens.kind(*at) != Kind::Open).unwrap_or(end);
            tokens.is_any(first, &["select", "values", "table"])
                || tokens.is(first, "with") && !tokens.is(first + 1, "system")
        };
        let query = tokens.level(name.end..end).find(starts_query);
        let like = [name.end, name.end + usize::from(tokens.kind(name.end) == Kind::Open)]
            .into_iter()
            .find(|at| tokens.is(*at, "like"));
        if tokens.is(name.end, "using") {
            // A table with external content reads another.
            let is_local = tokens.is_any(name.end + 1, LOCAL_MODULES)
                && !(name.end..end).any(|at| {
                    unquote(tokens.word(at)).to_lowercase().starts_with("content") && tokens.word(at + 1) == "="
                });
            if !is_local {
                self.statement.fact(Rule::Extension, "CREATE VIRTUAL TABLE", Some(tokens.span(name.end..end)));
            }
            return Ok(());
        }
        if let Some(like) = like {
            self.table(like + 1)?;
        } else if query.is_none()
            && (tokens.kind(name.end) != Kind::Open || tokens.split(tokens.inside(name.end)).iter().any(Run::is_empty))
        {
            return Err(tokens.unexpected(if tokens.kind(name.end) == Kind::Open {
                tokens.after(name.end) - 1
            } else {
                name.end
            }));
        }
        let definitions = name.end..query.map_or(end, |query| query - usize::from(tokens.follows(query, &["as"])));
        self.table_definitions(name, definitions)?;
        query.map_or(Ok(()), |query| self.add_query(query..end, Purpose::Stored))
    }

    /// Finds the expressions, referenced tables and storage options among columns, constraints and options.
    pub fn table_definitions(&mut self, table: Run, run: Run) -> Result<(), Stop> {
        let tokens = self.tokens;
        let (mut exprs, mut at) = (Vec::new(), run.start);
        while at < run.end {
            let is_bracketed = tokens.kind(at + 1) == Kind::Open;
            if is_bracketed
                && (tokens.is_any(at, &["default", "check", "as"])
                    || matches!(tokens.kind(at), Kind::Open | Kind::Comma))
            {
                exprs.push(tokens.inside(at + 1));
                at = tokens.after(at + 1);
                continue;
            } else if tokens.is(at, "default")
                && tokens.is_name(at + 1)
                && tokens.kind(tokens.dotted(at + 1).end) == Kind::Open
                && !tokens.is_any(at + 1, &["check", "partition"])
            {
                exprs.push(at + 1..tokens.after(tokens.dotted(at + 1).end));
            } else if tokens.is(at, "references") {
                let (other, name) = self.table(at + 1)?;
                self.named_columns(&other, name.end..tokens.after(name.end));
            } else if tokens.is_any(at, &["data", "index"]) && tokens.is(at + 1, "directory") {
                self.statement.fact(Rule::FileAccess, "DIRECTORY", Some(tokens.span(at..at + 2)));
            }
            at += 1;
        }
        let is_column = |at: usize| {
            tokens
                .follows(at, &["add", "column", "modify", "change", "drop", "alter", "after", "rename", "to", "exists"])
        };
        for at in tokens.level(run).filter(|at| tokens.is(*at, "engine") && !is_column(*at)) {
            let engine = at + 1 + usize::from(tokens.is(at + 1, "="));
            if !LOCAL_ENGINES.contains(&&*unquote(tokens.word(engine)).to_lowercase()) {
                self.statement.fact(
                    Rule::RemoteAccess,
                    tokens.slice(at..engine + 1),
                    Some(tokens.span(at..engine + 1)),
                );
            }
        }
        if exprs.is_empty() { Ok(()) } else { self.definition(Some(table), &exprs) }
    }

    /// Any name in a run of DDL may be one of the table's columns.
    pub fn named_columns(&mut self, table: &TableName, run: Run) {
        let (tokens, strings_name) = (self.tokens, !self.is_mysql());
        for at in run.filter(|at| tokens.is_name(*at) || strings_name && tokens.kind(*at) == Kind::Text) {
            self.statement.column(
                table.schema.as_deref(),
                &table.name,
                &unquote(tokens.word(at)),
                Some(tokens.span(at..at + 1)),
            );
        }
    }

    pub fn alter(&mut self, verb: usize) -> Result<(), Stop> {
        let tokens = self.tokens;
        let Some((keyword, name)) = self.schema_object(verb)? else { return Ok(()) };
        match tokens.word(keyword).to_ascii_lowercase().as_str() {
            "table" => self.alter_table(name, tokens.find(verb..keyword, &["ignore"]))?,
            "view" if self.is_mysql() => {
                let (view, name) = self.table(name)?;
                self.view_query(name.end)?;
                self.statement.alter(
                    Rule::ReplacesObject,
                    &Object::new("view", view),
                    Some(tokens.span(verb..keyword + 1)),
                );
            }
            "database" | "schema" => self.statement_fact(Rule::ServerSettings, verb),
            "sequence" => self.statement_fact(Rule::SetsSequence, verb),
            _ => return Err(tokens.unexpected(keyword)),
        }
        Ok(())
    }

    pub fn drop(&mut self, verb: usize) -> Result<(), Stop> {
        let (tokens, end) = (self.tokens, self.tokens.statement().end);
        let Some((keyword, first)) = self.schema_object(verb)? else { return Ok(()) };
        self.statement.if_exists = tokens.is(keyword + 1, "if");
        let kind = tokens.word(keyword).to_ascii_lowercase().replace("tables", "table");
        let span = Some(tokens.span(verb..keyword + 1));
        if matches!(&*kind, "database" | "schema" | "index") {
            let (object, name) = self.name(first)?;
            if kind == "index" && self.is_mysql() && tokens.is(name.end, "on") {
                self.table(name.end + 1)?;
            } else {
                self.expect_end(name.end)?;
            }
            if kind != "index" {
                return self.drop_database(&object.name, verb);
            }
            self.statement.destroy(Rule::DropsObject, &[Object::new("index", object)], false, span);
            return Ok(());
        }
        let has_behaviour = end > first + 1 && tokens.follows(end, &["cascade", "restrict"]);
        let mut objects = Vec::new();
        for run in tokens.split(first..end - usize::from(has_behaviour)) {
            let (table, name) = self.table(run.start)?;
            if name.end != run.end {
                return Err(tokens.unexpected(name.end));
            }
            objects.push(Object::new(&kind, &table));
            if kind != "table" {
                let name = table.schema.iter().chain([&table.name]).cloned().collect();
                self.statement.lose(Loss::Object { kind: kind.clone(), name, arguments: None });
            }
            if kind == "table" {
                self.statement.lose(Loss::Table(table));
            }
        }
        self.statement.destroy(Rule::DropsObject, &objects, has_behaviour && tokens.follows(end, &["cascade"]), span);
        Ok(())
    }

    fn drop_database(&mut self, name: &str, verb: usize) -> Result<(), Stop> {
        let span = Some(self.tokens.heading(verb).1);
        self.statement.schema(name, span);
        self.statement.lose(Loss::Database(Some(name.to_owned())));
        self.statement.grave_fact(Rule::DropsDatabase, &format!("the database `{name}`"), span, "drop database");
        Ok(())
    }

    pub fn truncate(&mut self, verb: usize) -> Result<(), Stop> {
        let (table, name) = self.table(self.skip(verb + 1, &["table"]))?;
        self.expect_end(name.end)?;
        self.statement.destroy(
            Rule::Truncates,
            &[Object::new("table", &table)],
            false,
            Some(self.tokens.span(verb..name.end)),
        );
        self.statement.lose(Loss::Table(table));
        Ok(())
    }

    pub fn rename_tables(&mut self, verb: usize) -> Result<(), Stop> {
        let tokens = self.tokens;
        if !tokens.is_any(verb + 1, &["table", "tables"]) {
            return Err(tokens.unexpected(verb + 1));
        }
        for pair in tokens.split(verb + 2..tokens.statement().end) {
            let (table, name) = self.table(pair.start)?;
            if !tokens.is(name.end, "to") || self.table(name.end + 1)?.1.end != pair.end {
                return Err(tokens.unexpected(name.end));
            }
            self.rename_table(&table, pair);
        }
        Ok(())
    }

    /// Under a new name, a table's denied columns would be open.
    pub fn rename_table(&mut self, table: &TableName, run: Run) {
        let span = Some(self.tokens.span(run));
        self.statement.expose(table.schema.as_deref(), &table.name, span);
        self.statement.alter(Rule::Renames, &Object::new("table", table), span);
    }
}
