//! A call's arguments. They are kept as JSON text until each is read, so that no number is rounded on the way.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json};

use crate::{Error, Result, Value, WriteRequest, WriteStep};

const LONGEST_REASON: usize = 2000;

pub(super) struct Arguments(BTreeMap<String, Box<RawValue>>);

impl Arguments {
    pub fn parse(json: &str) -> Result<Self> {
        match serde_json::from_str(json) {
            Ok(Some(fields)) => Ok(Self(fields)),
            Ok(None) => Ok(Self(BTreeMap::new())),
            Err(_) => Err(Error::argument("the arguments must be a JSON object")),
        }
    }

    /// A null counts as left out, since strict function calling sends every argument.
    pub fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let Some(raw) = self.0.remove(name) else { return Ok(None) };
        serde_json::from_str(raw.get()).map_err(|error| Error::argument(format!("bad argument `{name}`: {error}")))
    }

    pub fn required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| Error::argument(format!("the argument `{name}` is missing")))
    }

    /// `query` and `params`. Models also send the parameters as a string that holds their JSON array.
    pub fn statement(&mut self) -> Result<(String, Vec<Value>)> {
        Ok((self.required("query")?, self.params()?))
    }

    /// One statement, or `steps`. An empty value counts as left out, since strict function calling must send them all.
    pub fn write(&mut self) -> Result<WriteRequest> {
        let mut text = |name| Ok::<_, Error>(self.optional::<String>(name)?.filter(|text| !text.trim().is_empty()));
        let (query, reason) = (text("query")?, text("reason")?);
        if reason.as_ref().is_some_and(|reason| reason.chars().count() > LONGEST_REASON) {
            return Err(Error::argument(format!("`reason` is longer than {LONGEST_REASON} characters")));
        }
        let (params, steps) = (self.params()?, self.optional::<Vec<Box<RawValue>>>("steps")?);
        let steps = match (query, steps.filter(|steps| !steps.is_empty())) {
            (Some(query), None) => vec![WriteStep { query, params }],
            (None, Some(steps)) if params.is_empty() => {
                steps.iter().map(|each| step(each.get())).collect::<Result<_>>()?
            }
            _ => return Err(Error::argument("pass either `query` with its `params`, or `steps`")),
        };
        Ok(WriteRequest { steps, reason, ..WriteRequest::default() })
    }

    fn params(&mut self) -> Result<Vec<Value>> {
        let Some(raw) = self.optional::<Box<RawValue>>("params")? else { return Ok(Vec::new()) };
        let quoted: Option<String> = serde_json::from_str(raw.get()).ok();
        match Value::parse_json(quoted.as_deref().unwrap_or(raw.get()))? {
            Value::Array(params) => Ok(params),
            _ => Err(Error::argument("`params` must be an array")),
        }
    }

    /// Refuses any argument that has not been read.
    pub fn finish(self) -> Result<()> {
        match self.0.keys().next() {
            Some(name) => Err(Error::argument(format!("the tool has no argument `{name}`"))),
            None => Ok(()),
        }
    }

    /// All that are left, for a domain tool.
    pub fn into_object(self) -> Result<Map<String, Json>> {
        self.0.into_iter().map(|(name, raw)| Ok((name, exact_json(raw.get())?))).collect()
    }
}

/// A step is its text, or an object with `query` and `params`.
fn step(json: &str) -> Result<WriteStep> {
    if let Ok(query) = serde_json::from_str(json) {
        return Ok(WriteStep { query, params: Vec::new() });
    }
    let mut fields = Arguments::parse(json)?;
    let (query, params) = fields.statement()?;
    fields.finish().map(|()| WriteStep { query, params })
}

impl Value {
    /// The value of some JSON text. A number that a double would round becomes a [`Decimal`](Self::Decimal).
    ///
    /// # Errors
    ///
    /// If the text is not JSON, or holds such a number inside an object, where no type can keep it.
    pub fn parse_json(text: &str) -> Result<Self> {
        let text = text.trim();
        let json: Json = serde_json::from_str(text).map_err(unreadable)?;
        match json {
            Json::Number(_) if is_rounded(text) => Ok(Self::Decimal(text.to_owned())),
            Json::Array(_) => {
                items(text)?.iter().map(|item| Self::parse_json(item.get())).collect::<Result<_>>().map(Self::Array)
            }
            Json::Object(_) => exact_json(text).map(Self::Json),
            json => Ok(json.into()),
        }
    }
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::argument(format!("a value cannot be read as JSON: {error}"))
}

fn items(array: &str) -> Result<Vec<&RawValue>> {
    serde_json::from_str(array).map_err(unreadable)
}

/// The parsed text, unless parsing would round a number in it.
fn exact_json(text: &str) -> Result<Json> {
    // This parse also bounds the depth of the recursion.
    let json = serde_json::from_str(text).map_err(unreadable)?;
    let parts = match json {
        Json::Number(_) if is_rounded(text) => {
            return Err(Error::argument(format!("the number {text} has more digits than JSON keeps here"))
                .with_hint("pass it, or the whole value that holds it, as a string"));
        }
        Json::Array(_) => items(text)?,
        Json::Object(_) => {
            serde_json::from_str::<BTreeMap<String, &RawValue>>(text).map_err(unreadable)?.into_values().collect()
        }
        _ => Vec::new(),
    };
    parts.iter().try_for_each(|part| exact_json(part.get()).map(drop))?;
    Ok(json)
}

/// Whether a JSON number has digits that neither a 64-bit integer nor a double keeps.
fn is_rounded(number: &str) -> bool {
    if !number.contains(['.', 'e', 'E']) {
        return number.parse::<i64>().is_err() && number.parse::<u64>().is_err();
    }
    let significant = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    !number.parse::<f64>().is_ok_and(|double| significant(&format!("{double:e}")) == significant(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_digit_is_lost() {
        let parse = |text| Value::parse_json(text).unwrap();
        assert_eq!(parse("9007199254740993"), Value::Int(9_007_199_254_740_993));
        assert_eq!(parse("[19.90, 1e3, 0.0]"), Value::Array([19.9, 1000.0, 0.0].map(Value::Float).into()));
        for long in ["0.12345678901234567890", "100000000000000000000000", "1.0000000000000000001e3", "1e-999"] {
            assert_eq!(parse(long), Value::Decimal(long.to_owned()));
            assert_eq!(Value::parse_json(&format!("[[ {long} ]]")).unwrap().to_json()[0][0], long);
            assert!(Value::parse_json(&format!(r#"{{"a": [{long}]}}"#)).unwrap_err().message().contains(long));
        }
    }
}
