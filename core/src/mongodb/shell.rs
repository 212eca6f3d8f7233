//! Reads one statement: a command document, `show …`, or a chain of calls on `db`.

use bson::{Bson, Document, doc};

use super::{Request, cursor, database, malformed, methods, parser::Parser};
use crate::{Finding, Rule, Span, finding::Stop};

/// Words that start a JavaScript statement.
const SCRIPT: &[&str] = &[
    "var", "let", "const", "for", "while", "do", "if", "function", "async", "try", "new", "return", "import", "class",
    "throw", "switch",
];

/// One `.name(arguments)` of a chain.
pub(super) struct Call<'a> {
    pub name: &'a str,
    pub span: Option<Span>,
    arguments: std::vec::IntoIter<Bson>,
}

impl Call<'_> {
    /// The next argument. Null stands for one that is left out.
    pub fn optional(&mut self) -> Option<Bson> {
        self.arguments.next().filter(|value| *value != Bson::Null)
    }

    pub fn required(&mut self) -> Result<Bson, Stop> {
        self.optional().ok_or_else(|| self.misuse("needs another argument"))
    }

    /// The next argument, which is an empty document if it is left out.
    pub fn document(&mut self) -> Result<Document, Stop> {
        match self.optional() {
            Some(Bson::Document(document)) => Ok(document),
            None => Ok(Document::new()),
            Some(_) => Err(self.misuse("takes a document here, such as `{_id: 7}`")),
        }
    }

    pub fn rest(&mut self) -> Vec<Bson> {
        self.arguments.by_ref().collect()
    }

    pub fn next_is(&self, test: impl Fn(&Bson) -> bool) -> bool {
        self.arguments.as_slice().first().is_some_and(test)
    }

    /// An argument that nothing read could be the very filter that the writer meant.
    pub fn finish(&mut self) -> Result<(), Stop> {
        if self.arguments.len() == 0 { Ok(()) } else { Err(self.misuse("has too many arguments")) }
    }

    pub fn misuse(&self, what: &str) -> Stop {
        Finding::new(Rule::SyntaxError, &format!("`{}` {what}", self.name), self.span).into()
    }

    pub fn refuse(&self, rule: Rule) -> Stop {
        Finding::new(rule, self.name, self.span).into()
    }
}

/// Adds options to a command. None may replace what is there.
pub(super) fn with_options(mut command: Document, options: Document) -> Result<Document, Stop> {
    for (key, value) in options {
        if command.contains_key(&key) {
            return Err(Finding::new(Rule::DuplicateKey, &key, None).into());
        }
        command.insert(key, value);
    }
    Ok(command)
}

impl<'a> Parser<'a> {
    pub fn request(&mut self) -> Result<Request, Stop> {
        while self.eat(b';') {}
        let start = self.at;
        let request = match self.byte(0) {
            0 => return Err(Finding::new(Rule::EmptyQuery, "", None).into()),
            b'{' => match self.value()? {
                Bson::Document(command) => command.into(),
                _ => return Err(malformed("this is a value, and no command")),
            },
            b'[' => {
                self.value()?;
                let finding = Finding::new(Rule::SeveralStatements, "", self.span_from(start));
                return Err(finding
                    .hinting("send one command; a pipeline goes in `db.collection.aggregate([…])`")
                    .into());
            }
            b'(' => return Err(self.code(start, "(")),
            _ => self.statement(start)?,
        };
        let end = self.at;
        while self.eat(b';') {}
        let is_separated = self.text.get(end..self.at).is_some_and(|gap| gap.contains([';', '\n', '\r']))
            || self.text.get(..end).is_some_and(|read| read.trim_end_matches([' ', '\t']).ends_with(['\n', '\r']));
        match self.byte(0) {
            0 => Ok(request),
            b')' | b']' | b'}' | b'/' if self.byte(0) != b'/' || self.byte(1) == b'*' => Err(self.expected("the end")),
            next if is_separated || matches!(next, b',' | b'{') => Err(Finding::new(
                Rule::SeveralStatements,
                "",
                Some(Span::new(self.at, self.text.trim_end().len().max(self.at))),
            )
            .into()),
            _ => Err(self.code(self.at, "what follows the call")),
        }
    }

    fn statement(&mut self, start: usize) -> Result<Request, Stop> {
        let mut name = self.name();
        if name == "await" {
            name = self.name();
        }
        let span = self.span_from(start);
        match (name, self.peek()) {
            ("db", b'.' | b'[') => self.chain(),
            ("rs" | "sh", b'.') => database::cluster(name, &mut self.calls()?.into_iter()),
            ("use", _) => {
                Err(Finding::new(Rule::SessionControl, "use", span).hinting("the connection names the database").into())
            }
            ("show", _) => match self.name() {
                "collections" | "tables" => Ok(database::collection_names().into()),
                "dbs" | "databases" => Ok(Request { on_admin: true, ..doc! { "listDatabases": 1 }.into() }),
                "users" => Ok(doc! { "usersInfo": 1 }.into()),
                "roles" => Ok(doc! { "rolesInfo": 1 }.into()),
                _ => Err(self.error(start, "the guard knows `show collections` and `show dbs`")),
            },
            (name, next) if SCRIPT.contains(&name) || !name.is_empty() && matches!(next, b'(' | b'.' | b'=' | b'[') => {
                Err(self.code(start, name))
            }
            (name, _) => {
                let is_sql = ["select", "insert", "update", "delete", "with", "create", "drop"]
                    .iter()
                    .any(|verb| verb.eq_ignore_ascii_case(name));
                let finding =
                    Finding::new(Rule::SyntaxError, "this is neither a call on `db` nor a command document", span);
                let dialect = if is_sql { "this is SQL, and the dialect is mongodb: " } else { "" };
                Err(finding
                    .hinting(format!("{dialect}write a call such as `db.users.find({{age: {{$gt: 30}}}})`"))
                    .into())
            }
        }
    }

    /// What follows `db`: a collection's name in any of its spellings, and then calls.
    fn chain(&mut self) -> Result<Request, Stop> {
        let mut collection = String::new();
        loop {
            let before = self.at;
            let part: std::borrow::Cow<'_, str> = if self.eat(b'[') {
                let Bson::String(name) = self.value()? else { return Err(self.code(before, "a computed name")) };
                self.expect(b']')?;
                name.into()
            } else {
                self.expect(b'.').map_err(|finding| finding.hinting("call a method, such as `.find()`"))?;
                self.name().into()
            };
            if part.is_empty() {
                return Err(self.expected("a name"));
            }
            if self.peek() == b'(' {
                // What follows is a collection's name, which would read as code.
                if collection.is_empty() && part == "getSiblingDB" {
                    return Err(Finding::new(Rule::RemoteAccess, &part, self.span_from(before + 1)).into());
                }
                self.at = before;
                break;
            }
            collection.extend([if collection.is_empty() { "" } else { "." }, &part]);
        }
        let mut calls = self.calls()?.into_iter();
        let mut first = calls.next().ok_or_else(|| self.code(self.at, "a computed name"))?;
        if collection.is_empty() && matches!(first.name, "getCollection" | "collection") {
            let Bson::String(name) = first.required()? else { return Err(first.misuse("takes a name")) };
            first.finish()?;
            (collection, first) =
                (name, calls.next().ok_or_else(|| first.misuse("needs a method after it, such as `.find()`"))?);
        }
        let mut verbosity = None;
        if first.name == "explain" && !collection.is_empty() {
            verbosity = Some(cursor::verbosity(&mut first)?);
            first = calls.next().ok_or_else(|| first.misuse("needs a method after it, such as `.find()`"))?;
        }
        let mut request = if collection.is_empty() {
            database::request(&mut first)?
        } else {
            methods::request(collection, &mut first)?
        };
        first.finish()?;
        cursor::apply(&mut request, first.name, calls, verbosity)?;
        Ok(request)
    }

    fn calls(&mut self) -> Result<Vec<Call<'a>>, Stop> {
        let mut calls = Vec::new();
        loop {
            let end = self.at;
            if !self.eat(b'.') {
                self.at = end;
                return Ok(calls);
            }
            self.peek();
            let (start, name) = (self.at, self.name());
            let span = self.span_from(start);
            let arguments = if name == "length" { Vec::new() } else { self.arguments(start, name)? };
            calls.push(Call { name, span, arguments: arguments.into_iter() });
        }
    }
}
