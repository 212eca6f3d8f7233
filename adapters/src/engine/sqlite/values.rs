//! Parameters on their way into a statement, and rows on their way out.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode as Code, Row, Statement};
use sandal_core::{Dialect, Guard, Placeholder, Policy};

use super::failure::unreadable_name;
use crate::rows::{Caps, RowsBuilder, Slot, TextKind};
use crate::{Column, Result, Rows, Value};

/// The statement, with a CAST around each decimal. It is bound as text, which SQLite takes for greater than any number.
pub(super) fn with_casts<'a>(text: &'a str, params: &[Value]) -> Cow<'a, str> {
    static LEXER: LazyLock<Guard> = LazyLock::new(|| Guard::new(Dialect::Sqlite, Policy::default()));
    let mut cast = Cow::Borrowed(text);
    if params.iter().any(|param| matches!(param, Value::Decimal(_))) {
        for Placeholder { span, position, .. } in LEXER.placeholders(text).into_iter().rev() {
            if let Some(Value::Decimal(digits)) = params.get(position) {
                let (type_name, written) =
                    (if digits.contains('.') { "REAL" } else { "NUMERIC" }, text.get(span.start..span.end));
                cast.to_mut()
                    .replace_range(span.start..span.end, &format!("CAST({} AS {type_name})", written.unwrap_or("?")));
            }
        }
    }
    cast
}

pub(super) fn bind(statement: &mut Statement<'_>, number: usize, value: &Value) -> rusqlite::Result<()> {
    let json;
    let value = match value {
        Value::Null => ValueRef::Null,
        Value::Bool(value) => ValueRef::Integer((*value).into()),
        Value::Int(value) => ValueRef::Integer(*value),
        Value::Float(value) => ValueRef::Real(*value),
        Value::Decimal(text) | Value::Text(text) | Value::Timestamp(text) => ValueRef::Text(text.as_bytes()),
        Value::Date(text) | Value::Time(text) | Value::Interval(text) | Value::Uuid(text) => {
            ValueRef::Text(text.as_bytes())
        }
        Value::Bytes(bytes) => ValueRef::Blob(bytes),
        Value::Array(_) | Value::Json(_) => {
            json = value.to_json().to_string();
            ValueRef::Text(json.as_bytes())
        }
    };
    statement.raw_bind_parameter(number, value)
}

/// What it means when SQLite declines to load or build a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnLargeValue {
    Fail,
    /// The value belongs to the next row, which would not fit.
    Cut,
}

pub(super) fn collect(
    statement: &mut Statement<'_>,
    caps: Caps,
    to_the_end: bool,
    on_large_value: OnLargeValue,
) -> Result<Rows> {
    let mut rows = RowsBuilder::new(caps);
    let mut cursor = statement.raw_query();
    loop {
        match cursor.next() {
            Ok(Some(row)) => {
                push(row, &mut rows)?;
                if !rows.end_row() && !to_the_end {
                    break;
                }
            }
            Ok(None) => break,
            Err(error) if error.sqlite_error_code() == Some(Code::TooBig) && on_large_value == OnLargeValue::Cut => {
                rows.admits(usize::MAX);
                break;
            }
            Err(error) => return Err(error.into()),
        }
    }
    drop(cursor);
    // Only now, since the first step prepares the statement anew if another connection has changed the schema.
    rows.set_columns(columns(statement)?);
    Ok(rows.finish())
}

/// Hands every row to `send`, in batches that end once they reach `caps`.
pub(super) fn in_batches(
    statement: &mut Statement<'_>,
    caps: Caps,
    mut send: impl FnMut(Rows) -> Result<()>,
) -> Result<()> {
    let (mut batch, mut rows, mut bytes) = (RowsBuilder::new(Caps::NONE), 0, 0);
    let mut cursor = statement.raw_query();
    while let Some(row) = cursor.next()? {
        bytes += push(row, &mut batch)?;
        batch.end_row();
        rows += 1;
        if rows >= caps.rows || bytes >= caps.bytes {
            batch.set_columns(columns(row.as_ref())?);
            send(std::mem::replace(&mut batch, RowsBuilder::new(Caps::NONE)).finish())?;
            (rows, bytes) = (0, 0);
        }
    }
    drop(cursor);
    batch.set_columns(columns(statement)?);
    send(batch.finish())
}

/// Gives the bytes of the row's texts and blobs.
fn push(row: &Row<'_>, rows: &mut RowsBuilder) -> Result<usize> {
    let mut size = 0;
    for index in 0..row.as_ref().column_count() {
        let value = row.get_ref(index)?;
        if let ValueRef::Text(bytes) | ValueRef::Blob(bytes) = value {
            size += bytes.len();
        }
        let slot = match value {
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) if !rows.admits(bytes.len()) => Slot::Null,
            ValueRef::Null => Slot::Null,
            ValueRef::Integer(value) => Slot::Int(value),
            ValueRef::Real(value) => Slot::Float(value),
            ValueRef::Text(bytes) => rows.utf8(TextKind::Text, bytes),
            ValueRef::Blob(bytes) => rows.bytes(bytes),
        };
        rows.push(slot);
    }
    Ok(size)
}

fn columns(statement: &Statement<'_>) -> Result<Vec<Column>> {
    let column = |column: rusqlite::Column<'_>| Column {
        name: column.name().to_owned(),
        type_name: column.decl_type().unwrap_or("any").to_ascii_lowercase(),
    };
    // rusqlite panics on a name or type that is not UTF-8.
    catch_unwind(AssertUnwindSafe(|| statement.columns().map(column).collect())).map_err(|_| unreadable_name())
}
