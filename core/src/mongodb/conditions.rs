//! Turns a filter into the logic that the always-true test reads.

use std::hash::BuildHasher;

use bson::{Bson, Document};
use rustc_hash::FxBuildHasher;

use super::{
    filters::is_operators,
    params::is_placeholder,
    values::{is_truthy, number},
};
use crate::rules::filter::{Comparison, Condition, Constant, Operand, Sources, Subject, matches_any_text};

/// A filter has one source.
pub(super) const DOCUMENT: Sources = 1;

fn subject(key: impl std::hash::Hash) -> Subject {
    Subject { key: FxBuildHasher.hash_one(key), reads: DOCUMENT }
}

/// A test of the document that only its own spelling identifies.
fn opaque(path: &str, operator: &str, operand: &Bson) -> Condition {
    Condition::holds(subject((path, operator, operand.to_string())))
}

fn comparison(operator: &str) -> Option<Comparison> {
    Some(match operator {
        "$eq" => Comparison::Equal,
        "$ne" => Comparison::NotEqual,
        "$lt" => Comparison::Less,
        "$lte" => Comparison::AtMost,
        "$gt" => Comparison::Greater,
        "$gte" => Comparison::AtLeast,
        _ => return None,
    })
}

fn constant(value: &Bson) -> Constant {
    match (value, number(value).filter(|number| !number.is_nan())) {
        (_, Some(number)) => Constant::Number(number),
        (Bson::DateTime(date), _) => Constant::Number(date.timestamp_millis() as f64),
        (Bson::String(text), _) => Constant::Text(text.clone()),
        _ => Constant::Text(format!("\0{value}")),
    }
}

pub(super) fn of_filter(filter: &Document) -> Condition {
    let each =
        |value: &Bson| value.as_array().into_iter().flatten().filter_map(Bson::as_document).map(of_filter).collect();
    let clause = |(key, value): (&String, &Bson)| match key.as_str() {
        "$and" => Condition::All(each(value)),
        "$or" => Condition::Any(each(value)),
        "$nor" => Condition::Any(each(value)).negated(),
        "$expr" => of_expression(value),
        "$comment" | "$alwaysTrue" => Condition::TRUE,
        "$alwaysFalse" => Condition::FALSE,
        "$sampleRate" => Condition::UNKNOWN,
        "$jsonSchema" if value.as_document().is_some_and(asks_nothing) => Condition::TRUE,
        key if key.starts_with('$') => opaque("", key, value),
        path => of_field(path, value),
    };
    Condition::All(filter.iter().map(clause).collect())
}

/// Every document is an object, and has an `_id`.
fn asks_nothing(schema: &Document) -> bool {
    schema.iter().all(|(key, value)| match key.as_str() {
        "bsonType" | "type" => value.as_str() == Some("object"),
        "required" => value.as_array().is_some_and(|fields| fields.iter().all(|field| field.as_str() == Some("_id"))),
        key => matches!(key, "title" | "description"),
    })
}

fn of_field(path: &str, test: &Bson) -> Condition {
    match test {
        Bson::Document(operators) if is_operators(operators) => {
            Condition::All(operators.iter().map(|(operator, operand)| of_operator(path, operator, operand)).collect())
        }
        Bson::RegularExpression(_) => of_operator(path, "$regex", test),
        _ => of_operator(path, "$eq", test),
    }
}

fn is_null(path: &str) -> Condition {
    if path == "_id" { Condition::FALSE } else { Condition::IsNull(subject(path)) }
}

fn of_operator(path: &str, operator: &str, operand: &Bson) -> Condition {
    let pattern = match operand {
        Bson::RegularExpression(regex) => Some(regex.pattern.as_str()),
        other => other.as_str(),
    };
    match (operator, operand) {
        ("$ne", _) => of_operator(path, "$eq", operand).negated(),
        ("$nin", _) => of_operator(path, "$in", operand).negated(),
        ("$not", _) => of_field(path, operand).negated(),
        ("$in", Bson::Array(items)) => Condition::Any(items.iter().map(|item| of_field(path, item)).collect()),
        ("$eq", Bson::Null) => is_null(path),
        ("$eq", Bson::Boolean(true)) => Condition::holds(subject(path)).without_null(),
        ("$eq", Bson::Boolean(false)) => Condition::holds(subject(path)).negated().without_null(),
        ("$gt" | "$gte", Bson::MinKey) | ("$lt" | "$lte", Bson::MaxKey) | ("$options", _) => Condition::TRUE,
        ("$regex", _) if pattern.is_some_and(matches_any_text) => Condition::TRUE,
        ("$exists", _) if is_placeholder(operand) && path == "_id" => Condition::UNKNOWN,
        ("$exists", _) => {
            // A field that is missing also equals null.
            let missing = Condition::All(vec![is_null(path), opaque(path, operator, &Bson::Null)]);
            if is_truthy(operand) { missing.negated() } else { missing }
        }
        _ => match comparison(operator) {
            Some(comparison) => Condition::Compare(subject(path), comparison, constant(operand)).without_null(),
            None => opaque(path, operator, operand),
        },
    }
}

fn of_expression(expression: &Bson) -> Condition {
    let call = expression.as_document().filter(|call| call.len() == 1).and_then(|call| call.iter().next());
    let Some((operator, arguments)) = call else {
        return match operand(expression) {
            _ if matches!(expression.as_str(), Some("$$ROOT" | "$$CURRENT")) => Condition::TRUE,
            Operand::Subject(subject) => Condition::holds(subject).without_null(),
            _ => Condition::Constant(Some(is_truthy(expression))),
        };
    };
    let arguments = arguments.as_array().map_or(std::slice::from_ref(arguments), Vec::as_slice);
    let each = || arguments.iter().map(of_expression).collect();
    match (operator.as_str(), comparison(operator), arguments) {
        ("$and", ..) => Condition::All(each()),
        ("$or", ..) => Condition::Any(each()),
        ("$not", ..) => Condition::All(each()).negated(),
        ("$eq" | "$ne", _, [Bson::String(field), Bson::Null] | [Bson::Null, Bson::String(field)])
            if field_path(field).is_some() =>
        {
            let test = is_null(field_path(field).unwrap_or_default());
            if operator == "$ne" { test.negated() } else { test }
        }
        ("$ne", _, [left, right]) => {
            Condition::compare(operand(left), Comparison::Equal, operand(right)).without_null().negated()
        }
        (_, Some(comparison), [left, right]) => {
            Condition::compare(operand(left), comparison, operand(right)).without_null()
        }
        _ => Condition::holds(computed(expression)),
    }
}

fn field_path(text: &str) -> Option<&str> {
    let path = text.strip_prefix("$$ROOT").or(text.strip_prefix("$$CURRENT")).map(|path| path.trim_start_matches('.'));
    path.or(text.strip_prefix('$').filter(|path| !path.starts_with('$')))
}

fn operand(expression: &Bson) -> Operand {
    match expression {
        Bson::String(text) if text.starts_with('$') => {
            Operand::Subject(field_path(text).map_or_else(|| computed(expression), subject))
        }
        Bson::Document(_) | Bson::Array(_) => Operand::Subject(computed(expression)),
        // A date and a number are never equal, whatever their digits.
        Bson::DateTime(_) => Operand::Constant(Constant::Text(format!("\0{expression}"))),
        _ => Operand::Constant(constant(expression)),
    }
}

fn computed(expression: &Bson) -> Subject {
    Subject { reads: if reads_document(expression) { DOCUMENT } else { 0 }, ..subject(expression.to_string()) }
}

fn reads_document(expression: &Bson) -> bool {
    match expression {
        Bson::String(text) => field_path(text).is_some(),
        Bson::Array(items) => items.iter().any(reads_document),
        Bson::Document(fields) => {
            fields.iter().any(|(key, value)| key == "$getField" || key != "$literal" && reads_document(value))
        }
        _ => false,
    }
}
