//! Parameters of a query.

use bson::{Binary, Bson, spec::BinarySubtype};
use serde::{Deserialize, Serialize};

/// A parameter. It is always bound, never spliced. It keeps its type wherever the statement can take that type, and is
/// otherwise read as a quoted literal would be.
///
/// The serde form is tagged, so that a stored [`Preview`](crate::Preview) keeps every type. Plain JSON converts with
/// `From`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    /// SQL `NULL`.
    Null,
    /// A boolean.
    Bool(bool),
    /// A 64-bit integer.
    Int(#[serde(with = "as_text")] i64),
    /// A double.
    Float(#[serde(with = "as_text")] f64),
    /// An exact number in decimal digits: a decimal, or an integer beyond 64 bits.
    Decimal(String),
    /// Text, and any type that the server reads from text, such as an enum or a range.
    Text(String),
    /// A date and time in ISO 8601 form. With a zone it is an instant, and MongoDB takes only those.
    Timestamp(String),
    /// A date, such as `2024-01-31`. MongoDB gets it as text, and the next three too.
    Date(String),
    /// A time of day, such as `13:45:00.25`.
    Time(String),
    /// A length of time in a form that the engine reads. `-26:03:04.5` suits PostgreSQL and MySQL.
    Interval(String),
    /// A hyphenated UUID.
    Uuid(String),
    /// Binary data.
    Bytes(Vec<u8>),
    /// An array in PostgreSQL and MongoDB, and JSON text elsewhere.
    Array(Vec<Value>),
    /// A JSON value. MongoDB reads it as Extended JSON, so `{"$oid": "…"}` is an `ObjectId`.
    Json(serde_json::Value),
}

/// A stored number is text, since JSON has no NaN and many of its readers round long integers.
mod as_text {
    use std::fmt::{Debug, Display};
    use std::str::FromStr;

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(number: &impl Debug, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{number:?}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(deserializer: D) -> Result<T, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

impl Value {
    /// The value as plain JSON, for display and for JSON columns.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(value) => (*value).into(),
            Self::Int(value) => (*value).into(),
            Self::Float(value) if value.is_finite() => (*value).into(),
            Self::Float(value) => crate::rows::non_finite_name(*value).into(),
            Self::Decimal(text) | Self::Text(text) | Self::Timestamp(text) => text.as_str().into(),
            Self::Date(text) | Self::Time(text) | Self::Interval(text) | Self::Uuid(text) => text.as_str().into(),
            Self::Bytes(bytes) => crate::rows::Hex(bytes).to_string().into(),
            Self::Array(items) => items.iter().map(Self::to_json).collect(),
            Self::Json(json) => json.clone(),
        }
    }

    pub(crate) fn to_bson(&self) -> crate::Result<Bson> {
        let unfit = |what: &str| crate::Error::argument(format!("a parameter is not {what}"));
        Ok(match self {
            Self::Null => Bson::Null,
            Self::Bool(value) => Bson::Boolean(*value),
            Self::Int(value) => i32::try_from(*value).map_or(Bson::Int64(*value), Bson::Int32),
            Self::Float(value) => Bson::Double(*value),
            Self::Decimal(text) => Bson::Decimal128(text.parse().map_err(|_| unfit("a decimal of up to 34 digits"))?),
            Self::Text(text) | Self::Date(text) | Self::Time(text) | Self::Interval(text) | Self::Uuid(text) => {
                Bson::String(text.clone())
            }
            Self::Timestamp(text) => {
                bson::DateTime::parse_rfc3339_str(text).map_err(|_| unfit("a time with its zone"))?.into()
            }
            Self::Bytes(bytes) => Binary { subtype: BinarySubtype::Generic, bytes: bytes.clone() }.into(),
            Self::Array(items) => Bson::Array(items.iter().map(Self::to_bson).collect::<crate::Result<_>>()?),
            Self::Json(json) => json.clone().try_into().map_err(|_| unfit("valid Extended JSON"))?,
        })
    }
}

impl From<serde_json::Value> for Value {
    fn from(json: serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(value),
            Json::Number(number) => match (number.as_i64(), number.as_f64()) {
                (Some(value), _) => Self::Int(value),
                (None, Some(value)) if number.is_f64() => Self::Float(value),
                _ => Self::Decimal(number.to_string()),
            },
            Json::String(text) => Self::Text(text),
            Json::Array(items) => Self::Array(items.into_iter().map(Self::from).collect()),
            Json::Object(_) => Self::Json(json),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float, &str => Text, String => Text);
value_from!(&[u8] => Bytes, Vec<u8> => Bytes, Vec<Value> => Array);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
