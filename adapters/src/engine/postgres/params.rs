//! Finds the form in which a statement can take its parameters.
//!
//! Each keeps its own type, so that `cents / $1` with 100.0 is no division of integers. Where the statement cannot take
//! that type, as in `zip_code = $1` with a number, it goes as a quoted literal would.

use std::borrow::Cow;

use postgres_types::Type;

use super::batch::{declared_type, text_of};
use super::wire::{Status, Wire};
use crate::error::{Error, Result};
use crate::rows::Caps;
use crate::value::Value;

/// The errors for an operator, function or column that does not take a type.
const MISFITS: [&str; 6] = ["42883", "42804", "42725", "42846", "42P08", "42P18"];

/// Trying a parameter's own type takes a round trip. Past this many, the rest go as literals.
const MAX_TRIED: usize = 100;

pub(super) fn is_misfit(error: &Error, params: &[Value]) -> bool {
    error.sqlstate().is_some_and(|code| MISFITS.contains(&code)) && params.iter().any(has_type)
}

fn has_type(param: &Value) -> bool {
    declared_type(param).is_some() && !matches!(param, Value::Bytes(_))
}

/// Whether some parameter is written one way for an array and another way for JSON.
pub(super) fn has_array(params: &[Value]) -> bool {
    params.iter().any(|param| matches!(param, Value::Array(_)))
}

/// `params` as `text` can take them. Unless they are all text, this asks the server, and so sends the wire's batch.
pub(super) async fn convert<'a>(wire: &mut Wire, text: &str, params: &'a [Value]) -> Result<Cow<'a, [Value]>> {
    if !has_array(params) && !params.iter().any(has_type) {
        return Ok(params.into());
    }
    let refusal = match infer(wire, text, params).await {
        Ok(types) => return Ok(with_json(params.into(), params, &types)),
        Err(error) if is_misfit(&error, params) => error,
        Err(error) => return Err(error),
    };
    let as_literal = |param: &Value| if has_type(param) { text_of(param).into() } else { param.clone() };
    let mut fitted: Vec<_> = params.iter().map(as_literal).collect();
    let mut types = infer(wire, text, &fitted).await.map_err(|_| refusal)?;
    for (position, param) in params.iter().enumerate().filter(|(_, param)| has_type(param)).take(MAX_TRIED) {
        // `round(x, 2)` takes a decimal, and no double.
        let as_decimal = if let Value::Float(_) = param { text_of(param).map(Value::Decimal) } else { None };
        for form in [param.clone()].into_iter().chain(as_decimal) {
            let mut tried = fitted.clone();
            tried.splice(position..=position, [form]);
            match infer(wire, text, &tried).await {
                Ok(found) => {
                    (fitted, types) = (tried, found);
                    break;
                }
                Err(error) if is_misfit(&error, params) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(with_json(fitted.into(), params, &types))
}

/// The types that the server gives the parameters. If it refuses them, an open transaction goes on.
async fn infer(wire: &mut Wire, text: &str, params: &[Value]) -> Result<Vec<u32>> {
    if wire.status() == Status::Idle && wire.batch.0.is_empty() {
        wire.batch.describe(text, params)?;
        return Ok(wire.exchange(Caps::NONE).await?.parameter_types);
    }
    wire.batch.run("SAVEPOINT sandal_types", &[])?;
    wire.batch.describe(text, params)?;
    wire.batch.run("RELEASE sandal_types", &[])?;
    match wire.exchange(Caps::NONE).await {
        Ok(reply) => Ok(reply.parameter_types),
        Err(error) if is_misfit(&error, params) => {
            wire.batch.run("ROLLBACK TO sandal_types", &[])?;
            wire.batch.run("RELEASE sandal_types", &[])?;
            wire.exchange(Caps::NONE).await.and(Err(error))
        }
        Err(error) => Err(error),
    }
}

/// The `fitted` parameters, with JSON for each that was `given` as an array and that the server wants as JSON.
fn with_json<'a>(mut fitted: Cow<'a, [Value]>, given: &[Value], types: &[u32]) -> Cow<'a, [Value]> {
    if has_array(given) {
        for ((param, given), oid) in fitted.to_mut().iter_mut().zip(given).zip(types) {
            if matches!(given, Value::Array(_)) && [Type::JSON.oid(), Type::JSONB.oid()].contains(oid) {
                *param = Value::Json(given.to_json());
            }
        }
    }
    fitted
}
