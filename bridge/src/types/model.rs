//! The part of JSON Schema that our types use.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json};

pub struct Definitions(pub BTreeMap<String, Definition>);

pub struct Definition {
    pub doc: String,
    pub kind: Kind,
}

#[derive(PartialEq)]
pub enum Kind {
    Any,
    Null,
    Bool,
    Integer,
    Number,
    Text,
    /// Exactly this string.
    Word(String),
    Named(String),
    List(Box<Kind>),
    /// Its keys are the user's own names.
    Map(Box<Kind>),
    Record(Vec<Field>),
    Union(Vec<Kind>),
}

#[derive(PartialEq)]
pub struct Field {
    pub name: String,
    pub doc: String,
    pub kind: Kind,
    pub is_required: bool,
}

impl Definitions {
    /// `renamed` pairs a name in Rust with the one that the hosts use.
    pub fn new(schemas: &Map<String, Json>, renamed: &[(&str, &str)]) -> Self {
        let mut text = Json::Object(schemas.clone()).to_string();
        for (rust, host) in renamed {
            text = text.replace(&format!("/{rust}\""), &format!("/{host}\""));
        }
        let schemas: Map<String, Json> = serde_json::from_str(&text).unwrap();
        let definition = |(name, schema): (&String, _)| {
            let name = renamed.iter().find(|(rust, _)| rust == name).map_or(name.as_str(), |(_, host)| host);
            (name.to_owned(), Definition { doc: doc(schema), kind: Kind::of(schema) })
        };
        Self(schemas.iter().map(definition).collect())
    }
}

/// The first paragraph, on one line and without Rust's links. The others speak of Rust.
fn doc(schema: &Json) -> String {
    let text =
        schema["description"].as_str().and_then(|text| text.split("\n\n").next()).unwrap_or("").replace('\n', " ");
    let mut parts = text.split("[`");
    let start = parts.next().unwrap_or("").to_owned();
    parts.fold(start, |done, part| {
        let (name, rest) = part.split_once("`]").unwrap_or((part, ""));
        let rest = rest.strip_prefix('(').and_then(|target| target.split_once(')')).map_or(rest, |(_, rest)| rest);
        format!("{done}`{name}`{rest}")
    })
}

impl Kind {
    fn of(schema: &Json) -> Self {
        if let Some(name) = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
            return Self::Named(name.to_owned());
        }
        if let Some(word) = schema["const"].as_str() {
            return Self::Word(word.to_owned());
        }
        if let Some(words) = schema["enum"].as_array() {
            return Self::union(
                words.iter().map(|word| word.as_str().map_or(Self::Null, |word| Self::Word(word.into()))),
            );
        }
        if let Some(choices) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            return Self::union(choices.iter().map(Self::of));
        }
        match &schema["type"] {
            Json::Array(names) => Self::union(names.iter().map(|name| Self::typed(name, schema))),
            name => Self::typed(name, schema),
        }
    }

    fn typed(name: &Json, schema: &Json) -> Self {
        match name.as_str() {
            None => Self::Any,
            Some("null") => Self::Null,
            Some("boolean") => Self::Bool,
            Some("integer") => Self::Integer,
            Some("number") => Self::Number,
            Some("string") => Self::Text,
            Some("array") => Self::List(Box::new(Self::of(&schema["items"]))),
            Some("object") if schema["properties"].is_null() && schema["additionalProperties"] != false => {
                Self::Map(Box::new(Self::of(&schema["additionalProperties"])))
            }
            Some("object") => {
                let field = |(name, field): (&String, &Json)| Field {
                    name: name.clone(),
                    doc: doc(field),
                    kind: Self::of(field),
                    is_required: schema["required"]
                        .as_array()
                        .is_some_and(|names| names.iter().any(|each| each == name)),
                };
                Self::Record(schema["properties"].as_object().into_iter().flatten().map(field).collect())
            }
            Some(other) => panic!("no host type for `{other}`"),
        }
    }

    fn union(kinds: impl Iterator<Item = Self>) -> Self {
        let flat = |kind| if let Self::Union(kinds) = kind { kinds } else { vec![kind] };
        Self::Union(kinds.flat_map(flat).collect())
    }

    /// Its alternatives, without null if the value can be left out instead.
    pub fn choices(&self, without_null: bool) -> Vec<&Self> {
        match self {
            Self::Union(kinds) => kinds.iter().filter(|kind| !(without_null && **kind == Self::Null)).collect(),
            other => vec![other],
        }
    }
}
