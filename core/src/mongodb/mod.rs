//! The MongoDB front end. Shell syntax is translated to commands, and only commands are classified. No JavaScript runs.

mod commands;
mod conditions;
mod constructors;
mod counts;
mod cursor;
mod database;
mod dates;
mod fields;
mod json;
mod lexer;
mod methods;
mod operators;
mod params;
mod parser;
mod paths;
mod pipeline;
mod schema;
pub(crate) mod script;
mod shell;
mod values;
mod writes;

use bson::{Bson, Document};

use self::{fields::Hidden, parser::Parser};
pub(crate) use self::{json::redact, params::number_parameters};
use crate::{
    Finding, Inputs, Rule, Span,
    finding::Stop,
    rules::{Report, limit::Runnable},
};

/// The server's own limit on a command.
const MAX_DEPTH: usize = 200;

/// What a text asks for.
#[derive(Default)]
struct Request {
    /// More than one only for a mixed `bulkWrite`.
    commands: Vec<Document>,
    on_admin: bool,
    relative_names: bool,
}

impl From<Document> for Request {
    fn from(command: Document) -> Self {
        Self { commands: vec![command], ..Self::default() }
    }
}

/// Walks commands, binds their parameters, and reports what they do.
struct Walker<'w, 'r> {
    text: &'w str,
    report: &'w mut Report<'r>,
    params: Option<&'w [Bson]>,
    /// The denied fields that the documents hold at this point.
    hidden: Vec<Hidden>,
    runnable: Runnable,
}

pub(crate) fn read_text(text: &str, inputs: Inputs<'_>, report: &mut Report<'_>) -> Result<Runnable, Stop> {
    let mut parser = Parser::new(text, inputs);
    let Request { mut commands, on_admin, relative_names } = parser.request()?;
    constructors::leave_ids_to_server(&mut commands, &parser.fresh_ids)?;
    let params = inputs.params.filter(|_| parser.has_params);
    if let Some(params) = params {
        commands.iter_mut().try_for_each(|command| params::bind_inert(command, params))?;
    }
    let plan = report.plan();
    (plan.on_admin, plan.relative_names) = (on_admin, relative_names);
    let mut walker = Walker { text, report, params, hidden: Vec::new(), runnable: Runnable::default() };
    for (position, command) in commands.iter_mut().enumerate() {
        walker.command(command, position)?;
    }
    if params.is_some() && commands.iter().any(|command| params::highest(command).is_some()) {
        let message = "a parameter whose value looks like an operator stands where no literal value can";
        return Err(Finding::new(Rule::BadParameter, message, None).into());
    }
    let mut runnable = walker.runnable;
    counts::build(report, &mut runnable.dry_run)?;
    runnable.query = json::write_all(&commands, text.len())?;
    report.plan().commands = commands;
    Ok(runnable)
}

/// A command as canonical Extended JSON.
pub(crate) fn as_text(command: &Document) -> Result<String, Stop> {
    json::write_all(std::slice::from_ref(command), 0)
}

fn malformed(message: &str) -> Stop {
    Finding::new(Rule::SyntaxError, message, None).into()
}

fn too_deep(span: Option<Span>) -> Stop {
    Finding::new(Rule::NestedTooDeeply, &MAX_DEPTH.to_string(), span).into()
}

impl Walker<'_, '_> {
    /// Documents keep no positions, so a finding points at the first place where its word stands alone.
    fn span(&self, word: &str) -> Option<Span> {
        let is_part = |c: char| c.is_alphanumeric() || c == '_';
        let stands_alone = |(start, _): &(usize, &str)| {
            let (before, after) = (self.text.get(..*start), self.text.get(start + word.len()..));
            !before.is_some_and(|text| text.ends_with(is_part)) && !after.is_some_and(|text| text.starts_with(is_part))
        };
        // The search is linear, and only the first few findings are kept.
        let found = (self.report.findings.len() + self.report.refusals() < 8)
            .then(|| self.text.match_indices(word).find(stands_alone));
        found.flatten().map(|(start, _)| Span::new(start, start + word.len()))
    }

    fn fact(&mut self, rule: Rule, subject: &str) {
        self.report.fact(rule, subject, self.span(subject));
    }
}
