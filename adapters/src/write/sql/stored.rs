//! How undo data holds a value: as MessagePack's own of that type, and other text than plain as a map from its kind.

use std::fmt;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::datum::Datum;
use crate::rows::TextKind;

/// A kind is stored as its position here, so new ones go last.
const KINDS: [TextKind; 7] = [
    TextKind::Decimal,
    TextKind::Json,
    TextKind::Date,
    TextKind::Time,
    TextKind::Timestamp,
    TextKind::TimestampTz,
    TextKind::Uuid,
];

impl Serialize for Datum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Int(value) => serializer.serialize_i64(*value),
            Self::UInt(value) => serializer.serialize_u64(*value),
            Self::Float(bits) => serializer.serialize_f64(f64::from_bits(*bits)),
            Self::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Self::Array(elements) => serializer.collect_seq(elements),
            Self::Text(kind, text) => match KINDS.iter().position(|known| known == kind) {
                Some(number) => serializer.collect_map([(number, &**text)]),
                None => serializer.serialize_str(text),
            },
        }
    }
}

impl<'de> Deserialize<'de> for Datum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader)
    }
}

struct Reader;

impl<'de> Visitor<'de> for Reader {
    type Value = Datum;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a stored value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Datum, E> {
        Ok(Datum::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Datum, E> {
        Ok(Datum::Bool(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Datum, E> {
        Ok(Datum::Int(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Datum, E> {
        Ok(i64::try_from(value).map_or(Datum::UInt(value), Datum::Int))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Datum, E> {
        Ok(Datum::Float(value.to_bits()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Datum, E> {
        Ok(Datum::Text(TextKind::Text, text.into()))
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Datum, E> {
        Ok(Datum::Bytes(bytes.to_vec()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Datum, A::Error> {
        std::iter::from_fn(|| elements.next_element().transpose()).collect::<Result<_, _>>().map(Datum::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Datum, A::Error> {
        let entry = map.next_entry::<usize, String>()?;
        let text = entry.and_then(|(number, text)| Some(Datum::Text(*KINDS.get(number)?, text.into())));
        text.ok_or_else(|| de::Error::custom("text of an unknown kind"))
    }
}
