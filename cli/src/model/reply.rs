//! Reads what a model answered when it was asked for a query.

use pulldown_cmark::{Event, Parser, Tag};
use serde_json::Value;

use crate::shell::intent;

#[derive(Debug, PartialEq)]
pub enum Plan {
    Query {
        text: String,
        params: Option<Value>,
    },
    /// No query is needed, or the model has a question of its own.
    Answer(String),
    OutOfScope(String),
}

/// Models are asked for one JSON object. They also wrap it in prose or a fence, or send the bare query.
pub fn read(reply: &str) -> Option<Plan> {
    let reply = reply.rsplit_once("</think>").map_or(reply, |(_, said)| said).trim();
    let unwrapped = fenced(reply);
    let bare = unwrapped.as_deref().unwrap_or(reply).trim();
    if intent::is_plainly_a_query(bare) && !bare.starts_with('{') {
        return Some(Plan::Query { text: bare.to_owned(), params: None });
    }
    let object = reply.get(reply.find('{')?..)?;
    let object: Value = serde_json::Deserializer::from_str(object).into_iter().next()?.ok()?;
    let text = |key| object.get(key)?.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
    if let Some(reason) = text("out_of_scope") {
        return Some(Plan::OutOfScope(reason));
    }
    let command = || object.get("query").filter(|query| query.is_object()).map(Value::to_string);
    match text("query").or_else(command) {
        Some(text) => Some(Plan::Query { text, params: object.get("params").cloned() }),
        None => text("answer").map(Plan::Answer),
    }
}

/// The first code block, unless the reply is JSON that only quotes one.
fn fenced(reply: &str) -> Option<String> {
    if reply.starts_with('{') {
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
    use serde_json::json;

    use super::{Plan, read};

    fn query(text: &str) -> Option<Plan> {
        Some(Plan::Query { text: text.to_owned(), params: None })
    }

    #[test]
    fn reads_the_forms_that_models_send() {
        let with_params = Plan::Query { text: "SELECT $1".to_owned(), params: Some(json!([7])) };
        assert_eq!(read(r#"{"query": "SELECT $1", "params": [7]}"#), Some(with_params));
        assert_eq!(read("Sure!\n```json\n{\"query\": \"SELECT 1\"}\n```\nEnjoy {it}."), query("SELECT 1"));
        assert_eq!(read("Here:\n```sql\nSELECT '{}';\n```"), query("SELECT '{}';"));
        assert_eq!(read("<think>{hm}</think>db.users.find({})"), query("db.users.find({})"));
        assert_eq!(read(r#"{"query": {"find": "users"}}"#), query(r#"{"find":"users"}"#));
        assert_eq!(read(r#"{"query": null, "answer": "Two."}"#), Some(Plan::Answer("Two.".to_owned())));
        assert_eq!(read(r#"{"out_of_scope": "a poem"}"#), Some(Plan::OutOfScope("a poem".to_owned())));
    }

    #[test]
    fn anything_else_is_no_plan() {
        for reply in ["", "I think so.", r#"{"query": "SELECT"#, r#"{"sql": 1}"#] {
            assert_eq!(read(reply), None, "{reply}");
        }
    }
}
