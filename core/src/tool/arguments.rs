//! Validates the arguments of a domain tool.

use bson::{Bson, DateTime, Uuid, oid::ObjectId};
use serde_json::{Map, Value};

use super::{ToolContext, ToolError};
use crate::{Argument, ArgumentType, ContextValue, Tool, finding::excerpt};

/// Gives every declared argument its value, from the call or from the context.
pub(super) fn validate(
    tool: &Tool,
    given: &Map<String, Value>,
    context: ToolContext<'_>,
) -> Result<Map<String, Value>, ToolError> {
    let is_open = |name: &String| tool.arguments.get(name).is_some_and(|argument| argument.context.is_none());
    if let Some(name) = given.keys().find(|name| !is_open(name)) {
        return Err(ToolError(format!("unknown argument `{}`", excerpt(name))));
    }
    let value_of = |name: &String, argument: &Argument| {
        let (value, missing) = match argument.context {
            Some(ContextValue::Requester) => (context.requester.map(Value::from), "needs a requester from the host"),
            Some(ContextValue::Tenant) => (context.tenant.map(Value::from), "needs a tenant from the host"),
            None => (given.get(name).filter(|value| !value.is_null()).cloned(), "is required"),
        };
        match value {
            Some(value) => argument.accept(&value),
            None if argument.optional => Ok(Value::Null),
            None => Err(missing.to_owned()),
        }
        .map_err(|fault| ToolError(format!("the argument `{name}` {fault}")))
    };
    tool.arguments.iter().map(|(name, argument)| Ok((name.clone(), value_of(name, argument)?))).collect()
}

impl Argument {
    /// What is wrong with the declaration.
    pub(super) fn fault(&self) -> Option<&'static str> {
        let numeric = matches!(self.kind, ArgumentType::Integer | ArgumentType::Number | ArgumentType::Decimal);
        if self.kind == ArgumentType::Identifier && (self.choices.is_empty() || self.optional) {
            Some("an identifier needs `choices`, and cannot be optional")
        } else if self.choices.iter().any(|choice| normalise(self.kind, choice).is_none()) {
            Some("a choice is not of the argument's type")
        } else if !numeric && (self.minimum.is_some() || self.maximum.is_some()) {
            Some("only a number can have a `minimum` or `maximum`")
        } else if self.minimum.zip(self.maximum).is_some_and(|(least, most)| least > most) {
            Some("`minimum` is above `maximum`")
        } else {
            None
        }
    }

    fn accept(&self, value: &Value) -> Result<Value, String> {
        let value = normalise(self.kind, value).ok_or_else(|| format!("must be {}", describe(self.kind)))?;
        let is_choice = |choice| normalise(self.kind, choice).as_ref() == Some(&value);
        if !self.choices.is_empty() && !self.choices.iter().any(is_choice) {
            return Err(format!("must be one of {}", Value::from(self.choices.clone())));
        }
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
        if let Some(least) = self.minimum.filter(|least| !number.is_some_and(|number| number >= *least)) {
            return Err(format!("must be at least {least}"));
        }
        if let Some(most) = self.maximum.filter(|most| !number.is_some_and(|number| number <= *most)) {
            return Err(format!("must be at most {most}"));
        }
        let length = value.as_str().map_or(0, |text| text.chars().count());
        match self.max_length.filter(|most| length > *most) {
            Some(most) => Err(format!("must have at most {most} characters")),
            None => Ok(value),
        }
    }
}

fn describe(kind: ArgumentType) -> &'static str {
    match kind {
        ArgumentType::String | ArgumentType::Identifier => "text without NUL characters",
        ArgumentType::Integer => "a 64-bit integer",
        ArgumentType::Number => "a number",
        ArgumentType::Decimal => "a decimal of up to 34 digits, such as \"19.90\"",
        ArgumentType::Boolean => "true or false",
        ArgumentType::Timestamp => "a time such as \"2030-01-31T12:00:00Z\"",
        ArgumentType::Uuid => "a UUID",
        ArgumentType::ObjectId => "an ObjectId of 24 hex digits",
    }
}

/// The value in its one spelling. Numbers may come as text, as the context and a command line give them.
fn normalise(kind: ArgumentType, value: &Value) -> Option<Value> {
    let text = value.as_str();
    Some(match kind {
        ArgumentType::String | ArgumentType::Identifier => text.filter(|text| !text.contains('\0'))?.into(),
        ArgumentType::Integer => {
            let whole = value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 2f64.powi(53));
            value.as_i64().or(whole.map(|number| number as i64)).or_else(|| text?.parse().ok())?.into()
        }
        ArgumentType::Number => value.as_f64().or_else(|| text?.parse().ok()).filter(|n: &f64| n.is_finite())?.into(),
        ArgumentType::Decimal => {
            let text = text.map(str::to_owned).or_else(|| Some(value.as_number()?.to_string()))?;
            let unsigned = text.strip_prefix('-').unwrap_or(&text);
            let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
            let sound = unsigned.splitn(2, '.').all(is_digits) && text.parse::<bson::Decimal128>().is_ok();
            sound.then_some(text)?.into()
        }
        ArgumentType::Boolean => value.as_bool().or_else(|| text?.parse().ok())?.into(),
        ArgumentType::Timestamp => text.filter(|text| DateTime::parse_rfc3339_str(text).is_ok())?.into(),
        ArgumentType::Uuid => Uuid::parse_str(text?).ok()?.to_string().into(),
        ArgumentType::ObjectId => ObjectId::parse_str(text?).ok()?.to_hex().into(),
    })
}

/// A validated value as MongoDB takes it. An identifier has no such form.
pub(super) fn to_bson(kind: ArgumentType, value: &Value) -> Option<Bson> {
    Some(match kind {
        _ if value.is_null() => Bson::Null,
        ArgumentType::String => value.as_str()?.into(),
        ArgumentType::Integer => value.as_i64().map(|n| i32::try_from(n).map_or(Bson::Int64(n), Bson::Int32))?,
        ArgumentType::Number => value.as_f64()?.into(),
        ArgumentType::Decimal => Bson::Decimal128(value.as_str()?.parse().ok()?),
        ArgumentType::Boolean => value.as_bool()?.into(),
        ArgumentType::Timestamp => DateTime::parse_rfc3339_str(value.as_str()?).ok()?.into(),
        ArgumentType::Uuid => Uuid::parse_str(value.as_str()?).ok()?.into(),
        ArgumentType::ObjectId => ObjectId::parse_str(value.as_str()?).ok()?.into(),
        ArgumentType::Identifier => return None,
    })
}

/// Arguments to try a statement with at load: one set, and one more for each further choice of an identifier.
pub(super) fn samples(tool: &Tool) -> Vec<Map<String, Value>> {
    let sample = |argument: &Argument| match argument.kind {
        ArgumentType::Identifier => argument.choices.first().cloned().unwrap_or_default(),
        ArgumentType::String | ArgumentType::Decimal => "1".into(),
        ArgumentType::Integer | ArgumentType::Number => 1.into(),
        ArgumentType::Boolean => true.into(),
        ArgumentType::Timestamp => "2000-01-01T00:00:00Z".into(),
        ArgumentType::Uuid | ArgumentType::ObjectId => {
            "0".repeat(if argument.kind == ArgumentType::Uuid { 32 } else { 24 }).into()
        }
    };
    let first: Map<_, _> = tool.arguments.iter().map(|(name, argument)| (name.clone(), sample(argument))).collect();
    let mut samples = vec![first.clone()];
    for (name, argument) in tool.arguments.iter().filter(|(_, argument)| argument.kind == ArgumentType::Identifier) {
        for choice in argument.choices.iter().skip(1) {
            let mut other = first.clone();
            other.insert(name.clone(), choice.clone());
            samples.push(other);
        }
    }
    samples
}
