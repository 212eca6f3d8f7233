//! Reads what a model answered when it was asked for a query.

use pulldown_cmark::{Event, Parser, Tag};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::shell::intent;

#[derive(Debug, PartialEq)]
pub enum Plan {
    Query {
        text: String,
        /// As JSON text, so that a long number keeps its digits.
        params: Option<String>,
    },
    /// No query is needed, or the model has a question of its own.
    Answer(String),
    OutOfScope(String),
}

#[derive(Deserialize)]
struct Fields {
    #[serde(alias = "sql")]
    query: Option<Box<RawValue>>,
    params: Option<Box<RawValue>>,
    answer: Option<Value>,
    out_of_scope: Option<Value>,
}

/// Models are asked for one JSON object. They also wrap it in prose or a fence, or send the bare query. Nothing else
/// is guessed at: the model is asked again.
pub fn read(reply: &str) -> Option<Plan> {
    let reply = reply.rsplit_once("</think>").map_or(reply, |(_, said)| said).trim();
    let unwrapped = fenced(reply);
    let bare = unwrapped.as_deref().unwrap_or(reply).trim();
    let is_lower_case_read = bare.starts_with("select ") && bare.contains(" from ") && !bare.contains("{\"");
    let is_code = intent::is_plainly_a_query(bare) || (unwrapped.is_some() && intent::opens_like_a_query(bare));
    if (is_code || is_lower_case_read) && !bare.starts_with(['{', '`']) {
        return Some(Plan::Query { text: bare.to_owned(), params: None });
    }
    // The first brace that opens JSON. A later one may be a part of an object that is broken.
    let opens_json = |rest: &&str| rest.trim_start_matches('{').trim_start().starts_with('"');
    let object = reply.match_indices('{').filter_map(|(start, _)| reply.get(start..)).find(opens_json)?;
    plan(serde_json::Deserializer::from_str(object).into_iter().next()?.ok()?)
}

fn plan(fields: Fields) -> Option<Plan> {
    let words = |value: Option<Value>| Some(value?.as_str()?.trim().to_owned()).filter(|text| !text.is_empty());
    let query = fields.query.and_then(|query| match query.get() {
        command if command.starts_with('{') => Some(command.to_owned()),
        text => words(serde_json::from_str(text).ok()),
    });
    match (query, words(fields.out_of_scope)) {
        (Some(text), None) => Some(Plan::Query { text, params: fields.params.map(|params| params.get().to_owned()) }),
        (Some(_), Some(_)) => None,
        (None, Some(reason)) => Some(Plan::OutOfScope(reason)),
        (None, None) => words(fields.answer).map(Plan::Answer),
    }
}

/// The first code block, unless the reply is JSON that only quotes one. A block that is never closed broke off.
fn fenced(reply: &str) -> Option<String> {
    if reply.starts_with('{') || reply.matches("```").count() < 2 {
        return None;
    }
    let mut events = Parser::new(reply).skip_while(|event| !matches!(event, Event::Start(Tag::CodeBlock(_))));
    events.next()?;
    Some(
        events.map_while(|event| if let Event::Text(text) = event { Some(text.into_string()) } else { None }).collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::{Plan, read};

    fn query(text: &str) -> Option<Plan> {
        Some(Plan::Query { text: text.to_owned(), params: None })
    }

    #[test]
    fn reads_the_forms_that_models_send() {
        let with_params = Plan::Query { text: "SELECT $1".to_owned(), params: Some("[7]".to_owned()) };
        assert_eq!(read(r#"{"query": "SELECT $1", "params": [7]}"#), Some(with_params));
        assert_eq!(read("Sure!\n```json\n{\"query\": \"SELECT 1\"}\n```\nEnjoy {it}."), query("SELECT 1"));
        assert_eq!(read("Here:\n```sql\nSELECT '{}';\n```"), query("SELECT '{}';"));
        assert_eq!(read(r#"I need {name}: {"sql": "SELECT 1", "out_of_scope": false}"#), query("SELECT 1"));
        assert_eq!(read("<think>{hm}</think>db.users.find({})"), query("db.users.find({})"));
        assert_eq!(read(r#"{"query": {"find": "users"}}"#), query(r#"{"find": "users"}"#));
        assert_eq!(read(r#"{"query": null, "answer": "Two."}"#), Some(Plan::Answer("Two.".to_owned())));
        assert_eq!(read(r#"{"out_of_scope": "a poem"}"#), Some(Plan::OutOfScope("a poem".to_owned())));
    }

    #[test]
    fn anything_else_is_no_plan() {
        for reply in ["", "I think so.", r#"{"query": "SELECT"#, r#"{"sql": 1}"#, "```sql\nDELETE FROM t WHERE a = 1"] {
            assert_eq!(read(reply), None, "{reply}");
        }
    }
}
