//! The MongoDB front end. Shell syntax is translated to commands, and only commands are classified. No JavaScript runs.

mod commands;
mod conditions;
mod constructors;
mod counts;
mod cursor;
mod database;
mod dates;
mod expressions;
mod fields;
mod filters;
mod joins;
mod json;
mod lexer;
mod methods;
mod names;
mod output;
mod params;
mod parser;
mod paths;
mod pipeline;
mod projection;
mod reads;
mod schema;
pub(crate) mod script;
mod shell;
mod sources;
mod strip;
mod tenants;
mod updates;
mod values;
mod writes;

use bson::{Bson, Document};

use self::{
    fields::{Fields, Governed},
    lexer::Kind,
    parser::Parser,
    sources::View,
};
pub(crate) use self::{json::redact, params::number_parameters};
use crate::{
    Finding, Inputs, Rule, Span,
    catalog::Table,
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
    tenant: Option<&'w Bson>,
    /// The governed fields that the documents hold at this point.
    fields: Fields,
    /// What each variable in scope holds, the innermost last.
    variables: Vec<(String, Fields)>,
    /// The documents are on their way to the caller, so they may lose their denied fields.
    narrows: bool,
    /// The denied fields that must go before the stage that is being walked.
    to_strip: Fields,
    /// Other stages that must come before it.
    before_stage: Vec<Bson>,
    /// A governed field of any collection that has been opened.
    first_governed: Option<Governed>,
    /// The catalog's entry for the source of the documents.
    table: Option<&'r Table>,
    /// The same, while the documents have their stored shape and the catalog is the judge of names.
    sample: Option<&'r Table>,
    view: Option<View>,
    views_followed: usize,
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
    let tenancy = report.rules.policy.tenancy.as_ref().zip(report.caller.tenant.as_ref());
    let tenant = tenancy.and_then(|(tenancy, tenant)| tenants::typed(tenant, tenancy.kind));
    let mut walker = Walker::new(text, report, params, tenant.as_ref());
    walker.require_tenant();
    for (position, command) in commands.iter_mut().enumerate() {
        walker.command(command, position)?;
    }
    if params.is_some() && commands.iter().any(|command| params::highest(command).is_some()) {
        let message = "a parameter whose value looks like an operator stands where no literal value can";
        return Err(Finding::new(Rule::BadParameter, message, None).into());
    }
    let mut runnable = walker.runnable;
    counts::build(report, &mut runnable.dry_run)?;
    if report.refusals() > 0 {
        report.findings.retain(|finding| finding.rule != Rule::ColumnsLeftOut);
    }
    if report.tier() > crate::Tier::Read {
        report.plan().holds_secret = !script::secrets(text).is_empty();
    }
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

impl<'w, 'r> Walker<'w, 'r> {
    fn new(text: &'w str, report: &'w mut Report<'r>, params: Option<&'w [Bson]>, tenant: Option<&'w Bson>) -> Self {
        Self {
            text,
            report,
            params,
            tenant,
            fields: Fields::new(),
            variables: Vec::new(),
            narrows: false,
            to_strip: Fields::new(),
            before_stage: Vec::new(),
            first_governed: None,
            table: None,
            sample: None,
            view: None,
            views_followed: 0,
            runnable: Runnable::default(),
        }
    }

    /// Whether a path can matter, so that the common case spends nothing on paths.
    fn follows_fields(&self) -> bool {
        self.report.rules.policy.restricts_data() || self.sample.is_some()
    }

    /// Documents keep no positions, so a finding points at the first key that is its word, or else at the first token.
    fn span(&self, word: &str) -> Option<Span> {
        // The search is linear, and only the first few findings are kept.
        if word.is_empty() || self.report.findings.len() + self.report.refusals() >= 8 {
            return None;
        }
        let (mut tokens, mut first) = (lexer::tokens(self.text).peekable(), None);
        while let Some(token) = tokens.next() {
            if token.content() != word {
                continue;
            }
            let start = token.span.start + usize::from(token.kind == Kind::Text);
            let span = Span::new(start, start + word.len());
            if tokens.peek().is_some_and(|next| matches!(next.kind, Kind::Symbol(b':' | b'(' | b'.'))) {
                return Some(span);
            }
            first.get_or_insert(span);
        }
        first.or_else(|| self.text.find(word).map(|start| Span::new(start, start + word.len())))
    }

    fn fact(&mut self, rule: Rule, subject: &str) {
        self.add(Finding::new(rule, subject, self.span(subject)));
    }

    /// What a view's definition does is not the caller's doing, and must not be told: it only closes the view.
    fn add(&mut self, finding: Finding) {
        match &mut self.view {
            Some(view) => view.is_closed = true,
            None => self.report.add(finding),
        }
    }

    fn refuse(&mut self, finding: Finding) {
        match &mut self.view {
            Some(view) => view.is_closed = true,
            None => self.report.refuse(finding),
        }
    }

    fn unknown_option(&mut self, key: &str) {
        self.add(Finding::new(Rule::UnknownSyntax, &format!("the option `{key}`"), self.span(key)));
    }
}
