//! From a request to its answer, in stages: scope guard, schema, generate, then verdict, dry run, confirm and run
//! (in [`Runner`]), then statistics and answer.

use std::borrow::Cow;

use sandal_adapters::{Answer, Context, ErrorCode, Guard, Policy, QueryResult, Rows, Schema, Tier};
use serde::Serialize;
use serde_json::{Value, json};

use super::statistics::{self, Summary};
use super::view::View;
use super::{answer, more, scope};
use crate::failure::{Exit, Failure, Result};
use crate::model::Assistant;
use crate::model::prompt::{self, Attempt};
use crate::model::reply::{self, Plan};
use crate::operation::{Operation, Report, Runner};
use crate::params;
use crate::render::panel::Panel;
use crate::render::screen::{self, DIM, YELLOW, paint};
use crate::render::sheet::Sheet;
use crate::render::{chart, outcome};
use crate::secrets::speaks_of_a_secret;
use crate::store::chats::Message;

const MOST_REPAIRS: usize = 2;
const SCHEMA_BYTES: usize = 48 * 1024;
/// A server of one's own often has a short context, and reads slowly.
const SCHEMA_BYTES_ON_OWN_SERVER: usize = 12 * 1024;
const REMEMBERED_ROWS: usize = 5;

fn off_topic(request: &str, schema: &Schema) -> Option<&'static str> {
    let columns = schema.tables.iter().flat_map(|table| &table.columns).map(|column| column.name.as_str());
    scope::off_topic(request, schema.tables.iter().map(|table| table.name.as_str()).chain(columns))
}

pub fn in_scope(request: &str, schema: &Schema) -> bool {
    off_topic(request, schema).is_none()
}

pub struct Pipeline<'a> {
    pub assistant: &'a Assistant,
    pub runner: Runner<'a>,
    pub schema: &'a Schema,
    pub memory: &'a [Message],
    pub view: View,
    /// The person sees real values, which must reach neither the model nor the chat.
    pub unmasked: bool,
    /// Print one JSON object, and nothing else.
    pub json: bool,
}

/// What became of one request.
#[derive(Default)]
pub struct Turn {
    pub exit: Exit,
    /// The request and its outcome, to remember. It holds no secret.
    pub exchange: Option<[Message; 2]>,
    pub changed_schema: bool,
    /// The read of the documents that did not fit.
    pub more: Option<Operation>,
}

#[derive(Serialize)]
struct JsonTurn<'a> {
    answer: Option<&'a str>,
    query: &'a str,
    params: Value,
    #[serde(flatten)]
    result: &'a Answer,
    statistics: &'a [Summary],
}

impl Pipeline<'_> {
    /// Runs a typed query, with no model.
    pub fn typed(&self, operation: Operation) -> Result<Turn> {
        let request = operation.query.clone();
        self.conclude(&request, &self.runner.run(operation)?, false)
    }

    /// Runs a typed transaction as one write.
    pub fn transaction(&self, script: &str) -> Result<Turn> {
        self.conclude(script, &self.runner.run_steps(self.runner.database.script(script)?)?, false)
    }

    /// Answers a question, with one model call for the query and one for the answer if the query works.
    pub fn question(&self, question: &str) -> Result<Turn> {
        if let Some(reason) = off_topic(question, self.schema) {
            return self.refuse(reason);
        }
        let model = &self.assistant.model;
        if !model.is_ready() {
            return Err(model.missing_key());
        }
        let context = Context {
            model: Some(model.name.clone()),
            prompt_version: Some(prompt::VERSION.to_owned()),
            ..Context::default()
        };
        let database = self.runner.database.with_context(context);
        let runner = Runner { database: &database, ..self.runner };
        let mut attempts = Vec::new();
        let mut refused: Option<Report> = None;
        loop {
            let reply = self.generate(question, &attempts)?;
            let operation = match reply::read(&reply) {
                Some(Plan::Query { text, params }) => {
                    Operation { query: text, params: params::parse_list(params.as_deref().unwrap_or("[]"))? }
                }
                Some(Plan::Answer(text)) => return self.reply_in_words(question, &text, refused.as_ref()),
                Some(Plan::OutOfScope(reason)) => return self.refuse(&reason),
                None if attempts.len() < MOST_REPAIRS => {
                    attempts.push(Attempt {
                        reply: self.assistant.secrets.mask(&reply),
                        problem: prompt::UNREADABLE.to_owned(),
                    });
                    continue;
                }
                None => {
                    return Err(Failure::new(Exit::Failed, "the model's reply holds neither a query nor an answer")
                        .hint("ask again, or choose a stronger model"));
                }
            };
            let report = runner.run(operation)?;
            let Some(problem) = self.problem(&report).filter(|_| attempts.len() < MOST_REPAIRS) else {
                return self.conclude(question, &report, true);
            };
            if !self.json {
                outcome::show(&report, self.view.layout)?;
                screen::aside(paint(DIM, "Asking the model to repair the query."));
            }
            let mask = |text: &str| self.assistant.secrets.mask(text);
            attempts.push(Attempt { reply: mask(&reply), problem: mask(&problem) });
            refused = Some(report);
        }
    }

    fn generate(&self, question: &str, attempts: &[Attempt]) -> Result<String> {
        let Assistant { model, secrets, shares_rows, .. } = self.assistant;
        let database = self.runner.database;
        let recent = self.memory.iter().rev().filter_map(|message| message.query.as_deref()).take(2);
        let problems = attempts.iter().map(|attempt| attempt.reply.as_str());
        let topic = [question].into_iter().chain(recent).chain(problems).collect::<Vec<_>>().join(" ");
        let room = if model.base_url.is_some() { SCHEMA_BYTES_ON_OWN_SERVER } else { SCHEMA_BYTES };
        let schema = self.schema.prompt(&topic, room);
        let memory: Vec<_> = self
            .memory
            .iter()
            .rev()
            .take(prompt::REMEMBERED_MESSAGES)
            .rev()
            .map(|message| message.masked(secrets))
            .collect();
        let question = prompt::with_memory(&secrets.mask_entry(database.dialect(), question), &memory, *shares_rows);
        let request = prompt::for_query(database.dialect(), database.policy(), &schema, &question, attempts);
        self.runner
            .waiter
            .watched("Writing a query", async |spinner| model.complete(&request, spinner, |_| {}).await)?
    }

    /// What to tell the model about a query that a better one could replace.
    fn problem(&self, report: &Report) -> Option<String> {
        let may_be_half_done = report.answer.preview.as_ref().is_some_and(|preview| !preview.atomic);
        let error = report.answer.error.as_ref().filter(|_| !report.edited && !may_be_half_done)?;
        let hint = error.hint().unwrap_or_default();
        match error.code() {
            ErrorCode::Blocked => report.answer.verdict.as_ref().map(ToString::to_string),
            // A server's message can quote a row, unless it is about the statement's own text (class 42).
            ErrorCode::Database if !self.assistant.shares_rows => match error.sqlstate().unwrap_or_default() {
                state if state.starts_with("42") => Some(error.message().to_owned()),
                state => Some(format!("the database failed with error code {state}")),
            },
            ErrorCode::Database | ErrorCode::InvalidArgument | ErrorCode::TooCostly | ErrorCode::Timeout => {
                Some(format!("{error}\n{hint}"))
            }
            _ => None,
        }
    }

    /// Shows the result, its statistics, and for a question the model's answer.
    fn conclude(&self, request: &str, report: &Report, was_asked: bool) -> Result<Turn> {
        let is_read = report.ran() == Some(Tier::Read);
        let sheet = is_read.then(|| Sheet::from(&report.answer.rows));
        let summaries = sheet.as_ref().map(statistics::summarise).unwrap_or_default();
        let shareable = self.rows_for_model(report)?;
        let rows = shareable.as_deref();
        let more = more::continuation(report, self.runner.database.dialect());
        if !self.json {
            if was_asked && !report.was_shown {
                screen::aside(paint(DIM, outcome::statement(&report.operation)));
            }
            self.show(report, sheet.as_ref(), &summaries, more.is_some())?;
        }
        let (mut exit, mut said) = (report.exit(), None);
        if let Some(rows) = rows.filter(|_| was_asked && self.assistant.shares_rows) {
            match answer::stream(self, request, report, rows) {
                Ok(text) => said = Some(text),
                Err(failure) => {
                    failure.report();
                    exit = failure.exit;
                }
            }
        }
        let (query, params) = (&report.operation.query, report.operation.params_json());
        if self.json {
            let (answer, result) = (said.as_deref(), &report.answer);
            screen::say_json(&JsonTurn { answer, query, params: params.clone(), result, statistics: &summaries })?;
        }
        let outcome = Message {
            query: Some(query.clone()),
            params: (!report.operation.params.is_empty()).then_some(params),
            dialect: Some(self.runner.database.dialect().to_string()),
            row_count: report.ran().and(report.answer.affected).or(rows.map(|rows| rows.len() as u64)),
            result_sample: rows
                .filter(|_| self.assistant.shares_rows)
                .map(|rows| answer::sample(rows, REMEMBERED_ROWS)),
            ..Message::new("assistant", said.unwrap_or_else(|| remembered_summary(report, is_read && rows.is_none())))
        };
        let changed_schema = report.ran().is_some_and(|tier| tier != Tier::Read && tier != Tier::Mutation);
        Ok(Turn { exit, exchange: Some(self.exchange(request, &outcome)), changed_schema, more })
    }

    /// The rows of a read as a model may see them. There are none if the query does what masks forbid.
    fn rows_for_model<'r>(&self, report: &'r Report) -> Result<Option<Cow<'r, Rows>>> {
        let Answer { verdict: Some(verdict), rows, .. } = &report.answer else { return Ok(None) };
        if report.ran() != Some(Tier::Read) {
            return Ok(None);
        }
        if !self.unmasked {
            return Ok(Some(Cow::Borrowed(rows)));
        }
        let result = QueryResult { verdict: verdict.clone(), rows: rows.clone() };
        let Operation { query, params } = &report.operation;
        Ok(self.runner.waiter.quietly(self.runner.database.masked_rows(query, params, &result))?.ok().map(Cow::Owned))
    }

    fn show(&self, report: &Report, sheet: Option<&Sheet>, summaries: &[Summary], has_more: bool) -> Result<()> {
        outcome::show(report, self.view.layout)?;
        if has_more {
            screen::say(paint(DIM, "Type `it` for more."))?;
        }
        if self.view.timing && report.ran().is_some() {
            screen::say(paint(DIM, format_args!("Time: {:.3} ms", report.took.as_secs_f64() * 1000.0)))?;
        }
        let Some(sheet) = sheet.filter(|_| self.view.statistics) else { return Ok(()) };
        if let Some(chart) = screen::terminal_width().and_then(|width| chart::draw(sheet, width)) {
            screen::say(format_args!("\n{chart}"))?;
        }
        if !summaries.is_empty() {
            screen::say(statistics::draw(summaries, &report.answer.rows, screen::terminal_width()))?;
        }
        Ok(())
    }

    /// The model needs no query, or has given up on one that was refused.
    fn reply_in_words(&self, question: &str, text: &str, refused: Option<&Report>) -> Result<Turn> {
        match self.json {
            true => {
                self.json_without_query(Some(text), json!(refused.and_then(|report| report.answer.error.as_ref())))?
            }
            false => answer::show(text, self.assistant.markdown)?,
        }
        let exchange = Some(self.exchange(question, &Message::new("assistant", text)));
        Ok(Turn { exit: refused.map_or(Exit::Done, Report::exit), exchange, ..Turn::default() })
    }

    fn refuse(&self, reason: &str) -> Result<Turn> {
        if self.json {
            self.json_without_query(None, json!({"code": "out_of_scope", "message": reason}))?;
        } else {
            let scope = "Sandal works only on the connected database: its schema, queries, changes and analysis.";
            let (mut panel, plain) = (Panel::new("OUT OF SCOPE", YELLOW), anstyle::Style::new());
            screen::aside(panel.gap().text(plain, scope).gap().text(DIM, &format!("Reason: {reason}")));
        }
        Ok(Turn { exit: Exit::Blocked, ..Turn::default() })
    }

    fn json_without_query(&self, answer: Option<&str>, error: Value) -> Result<()> {
        screen::say_json(&json!({"answer": answer, "query": null, "rows": null, "error": error}))
    }

    fn exchange(&self, request: &str, outcome: &Message) -> [Message; 2] {
        let mut masked = outcome.masked(&self.assistant.secrets);
        // A person may have typed a value that they saw unmasked.
        if self.unmasked {
            let guard = Guard::new(self.runner.database.dialect(), Policy::default());
            (masked.query, masked.params) = (masked.query.map(|query| guard.redact(&query)), None);
        }
        let request = match &masked.query {
            Some(query) if outcome.query.as_deref() == Some(request) => query.clone(),
            _ => self.assistant.secrets.mask_entry(self.runner.database.dialect(), request),
        };
        [Message::new("user", request), masked]
    }
}

/// An error can quote the query's values, so where one may be a secret only its code is kept.
fn remembered_summary(report: &Report, is_withheld: bool) -> String {
    match &report.answer.error {
        None if is_withheld => "The result is withheld, since it depends on masked values.".to_owned(),
        Some(error) if speaks_of_a_secret(&report.operation.query) => format!("Not run: {}.", error.code().as_str()),
        _ => outcome::summary(report),
    }
}
