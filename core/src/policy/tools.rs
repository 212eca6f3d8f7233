//! Domain tools as a policy declares them: writes that an operator wrote, with typed arguments.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

use crate::Dialect;

/// A read or a write that an operator wrote. It runs even while free-form writes are blocked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// What it does, for the model.
    pub description: String,
    /// One read, one insert, or one filtered update or delete. SQL names an argument as `:name`, and MongoDB as
    /// `{"$param": "name"}`. It is empty if the tool has `steps`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub statement: String,
    /// Several writes in place of `statement`, which run in order, all or none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
    /// How many rows it must change, in all. Any other number rolls it back. A read has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<RowRange>,
    /// It may use denied and masked columns in its filter and assignments. Its results are masked all the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trusted: bool,
    /// Whether a person must approve each call of a write. True unless set.
    #[serde(default = "yes")]
    pub approval: bool,
    /// The engine that the statement is for. If unset, it must be sound on at least one.
    #[serde(default)]
    pub dialect: Option<Dialect>,
    /// Its arguments, by name.
    #[serde(default)]
    pub arguments: BTreeMap<String, Argument>,
}

fn yes() -> bool {
    true
}

/// A number of rows: `1`, or `{ min = 1, max = 10 }`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "WrittenRange")]
pub struct RowRange {
    /// The fewest.
    pub min: u64,
    /// The most.
    pub max: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a number of rows, or `{ min = 1, max = 10 }`")]
enum WrittenRange {
    Exactly(u64),
    Between { min: u64, max: u64 },
}

impl From<WrittenRange> for RowRange {
    fn from(written: WrittenRange) -> Self {
        match written {
            WrittenRange::Exactly(rows) => Self { min: rows, max: rows },
            WrittenRange::Between { min, max } => Self { min, max },
        }
    }
}

/// One argument of a [`Tool`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Argument {
    /// Its type; `string` unless set.
    #[serde(rename = "type")]
    pub kind: ArgumentType,
    /// What it means, for the model.
    pub description: Option<String>,
    /// The only values that it may take. An identifier must have some.
    pub choices: Vec<Value>,
    /// The smallest number.
    pub minimum: Option<f64>,
    /// The largest number.
    pub maximum: Option<f64>,
    /// The most characters.
    pub max_length: Option<usize>,
    /// It may be left out, and is then null.
    pub optional: bool,
    /// The host supplies it, and the model can neither see nor set it.
    pub context: Option<ContextValue>,
}

/// The type of an [`Argument`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ArgumentType {
    /// Text.
    #[default]
    String,
    /// A 64-bit integer.
    Integer,
    /// A double.
    Number,
    /// An exact number, given as text.
    Decimal,
    /// True or false.
    Boolean,
    /// An RFC 3339 time.
    Timestamp,
    /// A UUID.
    Uuid,
    /// A MongoDB ObjectId.
    ObjectId,
    /// A SQL table or column name, out of `choices`.
    Identifier,
}

/// A value of the caller's context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ContextValue {
    /// Who asked.
    Requester,
    /// On whose behalf.
    Tenant,
}

impl Tool {
    /// Whether it only reads.
    pub fn is_read(&self) -> bool {
        self.rows.is_none()
    }

    /// Its one statement, or each of its steps.
    pub fn statements(&self) -> &[String] {
        if self.steps.is_empty() { std::slice::from_ref(&self.statement) } else { &self.steps }
    }

    /// The JSON Schema of the arguments that a model supplies.
    pub fn input_schema(&self) -> Map<String, Value> {
        let visible = || self.arguments.iter().filter(|(_, argument)| argument.context.is_none());
        let properties: Map<_, _> = visible().map(|(name, argument)| (name.clone(), argument.schema())).collect();
        let required: Vec<_> = visible().filter(|(_, argument)| !argument.optional).map(|(name, _)| name).collect();
        let fields = [
            ("type", json!("object")),
            ("properties", json!(properties)),
            ("required", json!(required)),
            ("additionalProperties", json!(false)),
        ];
        fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

impl Argument {
    fn schema(&self) -> Value {
        let (kind, format, pattern) = match self.kind {
            ArgumentType::String | ArgumentType::Identifier => ("string", None, None),
            ArgumentType::Integer => ("integer", None, None),
            ArgumentType::Number => ("number", None, None),
            ArgumentType::Boolean => ("boolean", None, None),
            ArgumentType::Decimal => ("string", None, Some("^-?[0-9]+(\\.[0-9]+)?$")),
            ArgumentType::Timestamp => ("string", Some("date-time"), None),
            ArgumentType::Uuid => ("string", Some("uuid"), None),
            ArgumentType::ObjectId => ("string", None, Some("^[0-9a-fA-F]{24}$")),
        };
        let mut schema = json!({
            "type": kind, "format": format, "pattern": pattern, "description": self.description,
            "enum": (!self.choices.is_empty()).then_some(&self.choices),
            "minimum": self.minimum, "maximum": self.maximum, "maxLength": self.max_length,
        });
        if let Value::Object(fields) = &mut schema {
            fields.retain(|_, value| !value.is_null());
        }
        schema
    }
}
