//! Typed values: the shell's constructors, and Extended JSON's wrappers.

use bson::{Binary, Bson, DateTime, Document, Timestamp, Uuid, oid::ObjectId, spec::BinarySubtype};

use super::{
    dates, params,
    parser::{Parser, regex},
    values::{integer, number, whole},
};
use crate::{Finding, Rule, Span, finding::Stop};

impl Parser<'_> {
    /// A value that starts with a name.
    pub fn named_value(&mut self) -> Result<Bson, Stop> {
        let start = self.at;
        let mut name = self.name();
        let is_new = name == "new";
        if is_new {
            name = self.name();
        }
        let constant = match name {
            "" => return Err(self.expected("a value")),
            "true" | "false" => Some(Bson::Boolean(name == "true")),
            "null" | "undefined" => Some(Bson::Null),
            "Infinity" => Some(Bson::Double(f64::INFINITY)),
            "NaN" => Some(Bson::Double(f64::NAN)),
            "True" | "False" | "None" => {
                return Err(self.error(start, "this is Python").hinting("write `true`, `false` or `null`").into());
            }
            _ => None,
        };
        if let Some(constant) = constant {
            return Ok(constant);
        }
        let member = if !is_new && TYPES.contains(&name) && self.eat(b'.') { self.name() } else { "" };
        if !TYPES.contains(&name) || name == "Date" && !is_new && member.is_empty() {
            return Err(self.code(start, name));
        }
        let is_bare = self.peek() != b'(' && (is_new || name.ends_with("Key"));
        let mut arguments = if is_bare { Vec::new() } else { self.arguments(start, name)? };
        // `ObjectId({$param: 0})` gives a parameter that came as text its type.
        for argument in &mut arguments {
            let value = params::position(argument).and_then(|position| self.inputs.params?.get(position));
            if let Some(value) = value.filter(|value| !matches!(value, Bson::Document(_) | Bson::Array(_))) {
                *argument = value.clone();
            }
        }
        let refuse = |message: &str, hint: &str| {
            Stop::from(Finding::new(Rule::SyntaxError, message, self.span_from(start)).hinting(hint))
        };
        match (name, member, &*arguments) {
            ("Date" | "ISODate", "" | "now", []) => {
                let now = self.inputs.now.map(DateTime::from_system_time);
                let now = now.ok_or_else(|| {
                    refuse("the guard was not told the time", "write the date, or pass `now` to the check")
                })?;
                Ok(if member.is_empty() { Bson::DateTime(now) } else { Bson::Int64(now.timestamp_millis()) })
            }
            ("ObjectId", "", []) => {
                self.fresh_ids.push(self.span_from(start));
                Ok(Bson::Undefined)
            }
            ("UUID", "", []) => Err(not_random(self.span_from(start))),
            ("Date" | "Math", _, _)
                if !matches!(member, "" | "UTC" | "parse" | "floor" | "ceil" | "round" | "abs" | "pow") =>
            {
                Err(self.code(start, member))
            }
            _ => construct(name, member, &arguments).ok_or_else(|| {
                refuse(
                    &format!("`{name}` cannot take these arguments"),
                    "check the value's form; write a date as `2030-01-31T12:00:00Z`",
                )
            }),
        }
    }
}

/// The server gives an inserted document without `_id` a fresh one. Nowhere else can `ObjectId()` be had.
pub(super) fn leave_ids_to_server(commands: &mut [Document], fresh_ids: &[Option<Span>]) -> Result<(), Stop> {
    let Some(last) = fresh_ids.last() else { return Ok(()) };
    let inserts = commands.iter_mut().filter(|command| command.contains_key("insert"));
    let documents =
        inserts.filter_map(|insert| insert.get_array_mut("documents").ok()).flatten().filter_map(Bson::as_document_mut);
    let left_out = documents
        .filter(|document| document.get("_id") == Some(&Bson::Undefined))
        .filter_map(|document| document.remove("_id"));
    if left_out.count() == fresh_ids.len() { Ok(()) } else { Err(not_random(*last)) }
}

fn not_random(span: Option<Span>) -> Stop {
    Finding::new(Rule::SyntaxError, "the guard makes no random values", span).hinting("write the value itself").into()
}

const TYPES: &[&str] = &[
    "ObjectId",
    "ObjectID",
    "ISODate",
    "Date",
    "NumberLong",
    "Long",
    "NumberInt",
    "Int32",
    "NumberDecimal",
    "Decimal128",
    "Double",
    "Number",
    "UUID",
    "BinData",
    "Binary",
    "Timestamp",
    "MinKey",
    "MaxKey",
    "RegExp",
    "BSONRegExp",
    "Math",
    "DBRef",
];

fn construct(name: &str, member: &str, arguments: &[Bson]) -> Option<Bson> {
    let member = if matches!(member, "fromString" | "createFromHexString") && name != "Binary" { "" } else { member };
    let integral = |value: &Bson| value.as_str().map_or_else(|| whole(value), |text| text.trim().parse().ok());
    let binary = |subtype: Option<&Bson>, data: &str| {
        let subtype = BinarySubtype::from(u8::try_from(subtype.map_or(Some(0), whole)?).ok()?);
        Binary::from_base64(data, subtype).ok().map(Bson::Binary)
    };
    Some(match (name, member, arguments) {
        ("ObjectId" | "ObjectID", "", [Bson::String(hex)]) => ObjectId::parse_str(hex).ok()?.into(),
        ("ObjectId" | "ObjectID", "", [id @ Bson::ObjectId(_)]) => id.clone(),
        ("ObjectId", "createFromTime", [seconds]) => {
            ObjectId::from_parts(u32::try_from(whole(seconds)?).ok()?, [0; 5], [0; 3]).into()
        }
        ("ISODate" | "Date", "", [value]) => dates::of(value)?.into(),
        ("Date", "", parts) => dates::from_parts(parts)?.into(),
        ("Date", "UTC", parts) => dates::from_parts(parts)?.timestamp_millis().into(),
        ("Date", "parse", [text]) => dates::of(text)?.timestamp_millis().into(),
        ("NumberLong" | "Long", "" | "fromNumber", [value]) => Bson::Int64(integral(value)?),
        ("NumberInt" | "Int32", "", [value]) => Bson::Int32(integral(value)?.try_into().ok()?),
        ("NumberDecimal" | "Decimal128", "", [Bson::String(text)]) => Bson::Decimal128(text.parse().ok()?),
        ("NumberDecimal" | "Decimal128", "", [Bson::Double(number)]) => {
            Bson::Decimal128(number.to_string().parse().ok()?)
        }
        ("NumberDecimal" | "Decimal128", "", [value]) => Bson::Decimal128(whole(value)?.to_string().parse().ok()?),
        ("Double" | "Number", "", [value]) => {
            value.as_str().map_or_else(|| number(value), |text| text.parse().ok())?.into()
        }
        ("UUID", "", [Bson::String(text)]) => Uuid::parse_str(text).ok()?.into(),
        ("BinData", "", [subtype, Bson::String(data)]) => binary(Some(subtype), data)?,
        ("Binary", "createFromBase64", [Bson::String(data), subtype @ ..]) => binary(subtype.first(), data)?,
        ("Timestamp", "", [time, increment]) => {
            Timestamp { time: whole(time)?.try_into().ok()?, increment: whole(increment)?.try_into().ok()? }.into()
        }
        ("Timestamp", "", [Bson::Document(parts)]) => {
            construct(name, "", &[parts.get("t")?.clone(), parts.get("i")?.clone()])?
        }
        ("MinKey", "", []) => Bson::MinKey,
        ("MaxKey", "", []) => Bson::MaxKey,
        ("RegExp" | "BSONRegExp", "", [Bson::String(pattern)]) => regex(pattern, "")?,
        ("RegExp" | "BSONRegExp", "", [Bson::String(pattern), Bson::String(flags)]) => regex(pattern, flags)?,
        ("DBRef", "", [collection @ Bson::String(_), id]) => bson::doc! { "$ref": collection, "$id": id }.into(),
        ("Math", "floor" | "ceil" | "round", [value @ (Bson::Int32(_) | Bson::Int64(_))]) => value.clone(),
        ("Math", _, [first, rest @ ..]) => {
            let first = number(first)?;
            let result = Bson::Double(match member {
                "floor" => first.floor(),
                "ceil" => first.ceil(),
                "round" => (first + 0.5).floor(),
                "abs" => first.abs(),
                "pow" => first.powf(number(rest.first()?)?),
                _ => return None,
            });
            whole(&result).map_or(result, integer)
        }
        _ => return None,
    })
}

/// A method of a value, such as a date's `getTime()`.
pub(super) fn method(value: &Bson, name: &str, arguments: &[Bson]) -> Option<Bson> {
    match (value, name, arguments) {
        (Bson::DateTime(date), ..) => dates::method(*date, name, arguments),
        (Bson::ObjectId(id), "toString" | "toHexString", []) => Some(id.to_hex().into()),
        (Bson::ObjectId(id), "getTimestamp", []) => Some(id.timestamp().into()),
        _ => None,
    }
}

pub(super) fn is_type_key(key: &str) -> bool {
    matches!(
        key,
        "$oid"
            | "$date"
            | "$numberInt"
            | "$numberLong"
            | "$numberDouble"
            | "$numberDecimal"
            | "$binary"
            | "$uuid"
            | "$regularExpression"
            | "$timestamp"
            | "$minKey"
            | "$maxKey"
            | "$symbol"
            | "$code"
            | "$undefined"
            | "$dbPointer"
    )
}

/// The value that a wrapper stands for. One that is malformed must not pass as a document, since a driver that reads
/// the verdict's query could take it otherwise.
pub(super) fn extended_json(wrapper: Document) -> Option<Bson> {
    match wrapper.iter().next().filter(|_| wrapper.len() == 1) {
        Some((key, value)) if key == "$date" => dates::of(value).map(Bson::DateTime),
        Some((key, value)) if key == "$numberInt" => construct("Int32", "", std::slice::from_ref(value)),
        Some((key, value)) if key == "$numberLong" => construct("Long", "", std::slice::from_ref(value)),
        _ => Bson::try_from(Bson::Document(wrapper).into_relaxed_extjson())
            .ok()
            .filter(|value| value.as_document().is_none()),
    }
}
