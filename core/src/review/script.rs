//! Takes a script through the reviewer, one statement at a time.

use std::borrow::Cow;

use bumpalo::Bump;

use super::{
    ReviewFinding, Severity,
    cursor::Cursor,
    reviewer::{Remark, Reviewer, shown},
    session::{Session, Transaction},
};
use crate::{
    Dialect, Ending, Finding, Rule, Span,
    finding::{Stop, excerpt},
    parse,
    rules::Rules,
    syntax::Syntax,
    text::{self, Kind, Tokens},
};

/// What Django's `sqlmigrate` says in place of Python code.
const DJANGO_CODE: &str = "CANNOT BE WRITTEN AS SQL";

/// The comments with which goose, dbmate and sql-migrate start the part of a file that reverts it.
const DOWN_MARKS: [&str; 3] = ["+goose Down", "migrate:down", "+migrate Down"];

/// `is_wrapped` says that a migration tool runs the script in one transaction.
pub(crate) fn review_script(
    script: &str,
    rules: &Rules,
    is_wrapped: bool,
    is_unbounded: &dyn Fn(&str) -> bool,
) -> Vec<ReviewFinding> {
    let (script, includes) = as_sent(script, rules.syntax);
    let (mut session, is_wrapped) = (Session::new(rules), is_wrapped && rules.dialect == Dialect::Postgres);
    (session.is_unbounded, session.transaction) = (is_unbounded, is_wrapped.then(Transaction::default));
    let mut review = Review { script: &script, session, is_wrapped, findings: Vec::new(), silenced: Vec::new() };
    if !matches!(rules.dialect, Dialect::Postgres | Dialect::Mysql) {
        let finding = Finding::new(Rule::UnknownSyntax, "the review reads only PostgreSQL and MySQL", None);
        review.report(1, Severity::Error, finding.hinting("check each statement by itself"));
        return review.findings;
    }
    for (line, command) in includes {
        let finding = Finding::new(Rule::OpaqueCode, command, None).hinting("review that file too");
        review.report(line, Severity::Warning, finding);
    }
    for at in memchr::memmem::find_iter(script.as_bytes(), DJANGO_CODE) {
        let finding = Finding::new(Rule::OpaqueCode, "RunPython", None).hinting("review that code by itself");
        review.report(1 + breaks(script.split_at(at).0), Severity::Warning, finding);
    }
    review.statements();
    review.loose_ends();
    let Review { mut findings, silenced, .. } = review;
    let everywhere = ignored(&script, "ignore-file");
    findings.retain(|found| !everywhere.contains(&found.rule) && !silenced.contains(&(found.line, found.rule)));
    findings.sort_by_key(|finding| finding.line);
    findings
}

/// Whether a line tells psql or mysql to run another file.
fn is_include(line: &str, dialect: Dialect) -> bool {
    let (command, file) = line.split_once(' ').unwrap_or_default();
    match dialect {
        Dialect::Postgres => ["\\i", "\\ir", "\\include", "\\include_relative"].contains(&command),
        _ => command.eq_ignore_ascii_case("source") && file.trim_end_matches([';', ' ']).ends_with(".sql"),
    }
}

/// The script without what only an editor, a client or Flyway reads, and the lines that run other files. Each
/// statement stays on its line.
fn as_sent(script: &str, syntax: Syntax) -> (Cow<'_, str>, Vec<(usize, &str)>) {
    let (dialect, mut includes) = (syntax.dialect, Vec::new());
    let is_plain = memchr::memchr2(b'\\', b'\r', script.as_bytes()).is_none() && !script.starts_with('\u{feff}');
    if is_plain && !script.contains("${") && !script.contains(".sql") {
        return (script.into(), includes);
    }
    let mut sent = String::with_capacity(script.len());
    let (mut is_data, mut last_statement) = (false, 0);
    for (line, number) in script.trim_start_matches('\u{feff}').lines().zip(1..) {
        let mut is_command = dialect == Dialect::Postgres && line.starts_with('\\') && !is_data;
        // Inside a string, such a line is text.
        if is_command && let Some(last) = text::script::split(sent.split_at(last_statement).1, syntax).pop() {
            last_statement += last.span.start;
            is_command = last.ending != Ending::Unfinished;
        }
        if is_include(line, dialect) {
            includes.push((number, line));
        } else if !is_data && !is_command {
            let mut rest = line;
            while let Some((before, (name, after))) =
                rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?)))
            {
                let is_placeholder = name.chars().all(|c| c.is_alphanumeric() || "_.:-".contains(c));
                sent += before;
                sent += &if is_placeholder { name.replace(['.', ':', '-'], "_") } else { format!("${{{name}}}") };
                rest = after;
            }
            sent += rest;
        }
        is_data = if is_data { line != "\\." } else { line.starts_with("COPY ") && line.ends_with("FROM stdin;") };
        sent.push('\n');
    }
    (sent.into(), includes)
}

/// The rules that comments such as `-- sandal: ignore drops-object` name.
fn ignored(text: &str, directive: &str) -> Vec<Rule> {
    if memchr::memchr(b':', text.as_bytes()).is_none() {
        return Vec::new();
    }
    let comments = text.match_indices("sandal:").filter_map(|(at, mark)| {
        let is_comment = ["--", "/*", "#"]
            .iter()
            .any(|start| text.get(..at).is_some_and(|before| before.trim_end().ends_with(start)));
        let rest = text.get(at + mark.len()..)?.lines().next()?.trim_start().strip_prefix(directive)?;
        (is_comment && rest.starts_with([' ', '\t'])).then_some(rest)
    });
    let words = comments.flat_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '-'));
    words.filter_map(|word| Rule::ALL.iter().copied().find(|rule| rule.id().eq_ignore_ascii_case(word))).collect()
}

struct Review<'s, 'r> {
    script: &'s str,
    session: Session<'r>,
    is_wrapped: bool,
    findings: Vec<ReviewFinding>,
    silenced: Vec<(usize, Rule)>,
}

impl Review<'_, '_> {
    fn statements(&mut self) {
        let script = self.script;
        let slice = |start: usize, end: usize| script.get(start..end).unwrap_or("");
        let (mut line, mut counted, mut comments_start) = (1, 0, 0);
        for Span { start, end } in self.spans() {
            line += breaks(slice(counted, start));
            counted = start;
            let above = slice(comments_start.min(start), start);
            if above.contains("--") && DOWN_MARKS.iter().any(|mark| above.contains(mark)) {
                self.loose_ends();
                self.session.transaction = self.is_wrapped.then(Transaction::default);
            }
            if let Err(finding) = self.statement(slice(start, end), line) {
                let before = finding.span.map_or("", |span| slice(start, start + span.start));
                self.report(line + breaks(before), Severity::Error, *finding);
            }
            // A statement's comments are those above it, within it, and on the rest of its last line.
            let line_end = end + slice(end, script.len()).find('\n').unwrap_or(0);
            for rule in ignored(slice(comments_start.min(start), line_end), "ignore") {
                self.silenced.extend((line..=line + breaks(slice(start, end))).map(|line| (line, rule)));
            }
            comments_start = line_end;
        }
    }

    fn spans(&self) -> Vec<Span> {
        let syntax = self.session.rules.syntax;
        let mut spans = Vec::new();
        for Span { start, end } in text::script::split(self.script, syntax).into_iter().map(|part| part.span) {
            // MySQL's client sends all up to its DELIMITER at once, and the server splits that again.
            match self.script.get(start..end).filter(|text| syntax.dialect == Dialect::Mysql && text.contains(';')) {
                Some(text) => {
                    let parts = text::script::split(text, syntax).into_iter();
                    spans.extend(parts.map(|part| Span::new(start + part.span.start, start + part.span.end)));
                }
                None => spans.push(Span::new(start, end)),
            }
        }
        spans
    }

    fn statement(&mut self, text: &str, line: usize) -> Result<(), Stop> {
        let text = self.without_version_comments(text);
        let tokens = self.read(&text)?;
        if tokens.statement().is_empty() {
            return Ok(());
        }
        match tokens.dialect {
            Dialect::Postgres => parse::check_grammar(&tokens)?,
            _ => parse::with_stack(&tokens, || parse::statement(&tokens, &Bump::new()).map(drop))?,
        }
        let statement = Cursor::new(&tokens);
        match statement.is("do") && tokens.dialect == Dialect::Postgres {
            true => self.block(statement, line)?,
            false => self.review(statement, line),
        }
        Ok(())
    }

    fn read<'t>(&self, text: &'t str) -> Result<Tokens<'t>, Stop> {
        let syntax = self.session.rules.syntax;
        let (mut tokens, unreadable) = text::scan_leniently(text, syntax);
        if let Some(at) = unreadable {
            let cause = text::tokenize(text, syntax).err();
            return Err(cause.unwrap_or_else(|| Finding::new(Rule::NulByte, "", Some(Span::new(at, at + 1))).into()));
        }
        tokens.pair_brackets()?;
        Ok(tokens)
    }

    /// MySQL runs what `/*!40101 … */` holds.
    fn without_version_comments<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut plain = Cow::Borrowed(text);
        if self.session.rules.dialect == Dialect::Mysql && text.contains('!') {
            let (tokens, _) = text::scan_leniently(text, self.session.rules.syntax);
            for Span { start, end } in
                tokens.comments.iter().filter(|comment| comment.is_executable).map(|comment| comment.span)
            {
                let Some((_, code)) = text.get(start..end - 2).and_then(|comment| comment.split_once('!')) else {
                    continue;
                };
                // No server has this version, so the comment is for the client alone.
                let is_for_client = code.starts_with("999999");
                let code = if is_for_client { "" } else { code.trim_start_matches(|c: char| c.is_ascii_digit()) };
                plain
                    .to_mut()
                    .replace_range(start..end, &format!("{}{code}  ", " ".repeat(end - 2 - start - code.len())));
            }
        }
        plain
    }

    /// Reviews the statements of a DO block as if each of them ran, all in one transaction.
    fn block(&mut self, statement: Cursor<'_>, line: usize) -> Result<(), Stop> {
        let outer = statement.tokens;
        let quoted =
            statement.positions().filter(|at| outer.kind(at.at) == Kind::Text).max_by_key(|at| at.word().len());
        let language = statement.option("language");
        let Some(quoted) = quoted.filter(|_| language.is_none_or(|language| language == "plpgsql")) else {
            self.report(line, Severity::Warning, Finding::new(Rule::OpaqueCode, "DO", None));
            return Ok(());
        };
        let body = match quoted.word().strip_prefix('$').and_then(|rest| rest.split_once('$')) {
            Some((tag, rest)) => rest.get(..rest.len().saturating_sub(tag.len() + 2)).unwrap_or(rest).into(),
            None => text::unquote(quoted.word()),
        };
        let tokens = self.read(&body)?;
        let (mut line, mut counted) = (line + breaks(outer.text.get(..quoted.span().start).unwrap_or("")), 0);
        let is_outermost = self.session.transaction.is_none();
        self.session.transaction.get_or_insert_default();
        let mut rest = Cursor::new(&tokens);
        while !rest.is_empty() {
            let mut step = rest.before(&[";"]);
            rest.at = step.end + 1;
            while skip_control(&mut step) {}
            if !step.is_empty() && !step.is("end") {
                line += breaks(body.get(counted..step.span().start).unwrap_or(""));
                counted = step.span().start;
                self.review(step, line);
            }
        }
        if is_outermost {
            self.session.transaction = None;
        }
        Ok(())
    }

    fn review(&mut self, statement: Cursor<'_>, line: usize) {
        self.session.line = line;
        let mut reviewer = Reviewer::new(statement, &mut self.session);
        reviewer.any_statement();
        for remark in reviewer.finish() {
            self.findings.push(ReviewFinding::new(line, remark));
        }
    }

    /// What can be told only at the end of a migration.
    fn loose_ends(&mut self) {
        if let Some(Transaction { line: Some(line), .. }) = self.session.transaction {
            let message = "this transaction is never committed, so all its work is rolled back";
            self.report(line, Severity::Error, Finding::new(Rule::TransactionMisuse, message, None));
        }
        for removal in self.session.removals.drain(..).filter(|removal| removal.is_restored) {
            self.findings.retain(|found| found.line != removal.line || found.message != removal.message);
        }
        for (line, name, columns) in std::mem::take(&mut self.session.new_keys) {
            let relation = self.session.schema.get(&name);
            let indexes = relation.table.indexes.iter().map(|index| &index.keys).chain([&relation.table.primary_key]);
            let is_indexed = indexes.filter_map(|keys| keys.first()).any(|first| columns.contains(first));
            if relation.is_complete && !is_indexed {
                let subject = format!("{} ({})", shown(&name), excerpt(&columns.join(", ")));
                self.report(line, Severity::Note, Finding::new(Rule::UnindexedKey, &subject, None));
            }
        }
    }

    fn report(&mut self, line: usize, severity: Severity, finding: Finding) {
        self.findings.push(ReviewFinding::new(line, Remark { finding, severity, table: None }));
    }
}

/// Passes over a label or the head of a PL/pgSQL construct, and says whether there was one.
fn skip_control(step: &mut Cursor<'_>) -> bool {
    if step.eat("<<") {
        step.at += 2;
    } else if step.eat_any(&["if", "elsif", "elseif", "exception", "when", "case", "for", "foreach", "while"]) {
        let mut open_cases = 0;
        while !step.is_empty() {
            if open_cases == 0 && step.eat_any(&["then", "loop"]) {
                break;
            }
            open_cases += i32::from(step.is("case")) - i32::from(step.is("end"));
            step.skip();
        }
    } else {
        return step.eat_any(&["begin", "declare", "else", "loop"]);
    }
    true
}

fn breaks(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}
