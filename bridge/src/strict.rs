//! A tool's schema for strict function calling, in which a model must give every argument.

use serde_json::{Map, Value as Json, json};

/// Every argument is required, and one that was optional may be null, which the tools take for absent. An SDK's own
/// conversion would instead make the model invent a value for each.
pub(crate) fn strict(schema: &Map<String, Json>) -> Map<String, Json> {
    let mut schema = Json::Object(schema.clone());
    tighten(&mut schema);
    match schema {
        Json::Object(schema) => schema,
        _ => Map::new(),
    }
}

fn tighten(schema: &mut Json) {
    let Json::Object(schema) = schema else { return };
    schema.get_mut("items").into_iter().for_each(tighten);
    schema.get_mut("anyOf").and_then(Json::as_array_mut).into_iter().flatten().for_each(tighten);
    let required = schema.get("required").cloned();
    let is_required = |name: &String| required.iter().filter_map(Json::as_array).flatten().any(|each| each == name);
    let Some(Json::Object(properties)) = schema.get_mut("properties") else { return };
    for (name, property) in properties.iter_mut() {
        tighten(property);
        if !is_required(name) {
            *property = nullable(property.take());
        }
    }
    let names = properties.keys().cloned().collect();
    schema.insert("required".into(), names);
    schema.insert("additionalProperties".into(), false.into());
}

fn nullable(mut property: Json) -> Json {
    let description = property.as_object_mut().and_then(|fields| fields.shift_remove_entry("description"));
    let choices = ("anyOf".to_owned(), json!([property, {"type": "null"}]));
    Json::Object(description.into_iter().chain([choices]).collect())
}
