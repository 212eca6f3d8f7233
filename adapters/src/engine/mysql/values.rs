//! MySQL's values, in both directions.

use std::borrow::Cow;

use mysql_async::Value as Wire;
use mysql_async::consts::{ColumnFlags, ColumnType};
use sandal_core::Guard;

use crate::rows::{RowsBuilder, Slot, TextKind};
use crate::{Column, Value};

const BINARY_CHARSET: u16 = 63;

/// What a column's `decimals` is if their number is not fixed.
const ANY_DECIMALS: u8 = 31;

pub(super) fn bound(value: &Value) -> Wire {
    match value {
        Value::Null => Wire::NULL,
        Value::Bool(value) => Wire::Int((*value).into()),
        Value::Int(value) => Wire::Int(*value),
        Value::Float(value) => Wire::Double(*value),
        // As text, a long integer would be compared as a double.
        Value::Decimal(text) => {
            let signed = || text.parse().map_or_else(|_| text.into(), Wire::Int);
            text.parse().map_or_else(|_| signed(), Wire::UInt)
        }
        Value::Text(text) | Value::Timestamp(text) => text.into(),
        Value::Date(text) | Value::Time(text) | Value::Interval(text) | Value::Uuid(text) => text.into(),
        Value::Bytes(bytes) => Wire::Bytes(bytes.clone()),
        Value::Array(_) | Value::Json(_) => value.to_json().to_string().into(),
    }
}

/// The statement, with a CAST around each parameter that the driver sends as text though it is none.
/// `? + 0.2 = 0.3` with the text `0.1` would add doubles, and `? > '2024-1-5'` would compare letters.
pub(super) fn with_casts<'a>(text: &'a str, params: &[Value], lexer: &Guard) -> Cow<'a, str> {
    let mut cast = Cow::Borrowed(text);
    if params.iter().any(|param| type_of(param).is_some()) {
        for placeholder in lexer.placeholders(text).into_iter().rev() {
            if let Some(type_name) = params.get(placeholder.position).and_then(type_of) {
                // Without CONCAT, MySQL reads the `01:02:00` of `CAST(? AS TIME)` as a date in 2001.
                let typed = format!("CAST(CONCAT(?) AS {type_name})");
                cast.to_mut().replace_range(placeholder.span.start..placeholder.span.end, &typed);
            }
        }
    }
    cast
}

/// A prepared statement keeps the types of its earlier parameters, and would take `'007'` for 7 after a number. The
/// driver caches statements by their text, so each list of types gets a text of its own.
pub(super) fn for_types<'a>(text: Cow<'a, str>, params: &[Wire]) -> Cow<'a, str> {
    let letter = |param: &Wire| match param {
        Wire::NULL => 'n',
        Wire::Int(_) => 'i',
        Wire::UInt(_) => 'u',
        Wire::Float(_) | Wire::Double(_) => 'f',
        Wire::Bytes(_) => 's',
        Wire::Date(..) | Wire::Time(..) => 't',
    };
    if params.is_empty() {
        text
    } else {
        format!("/* {} */ {text}", params.iter().map(letter).collect::<String>()).into()
    }
}

fn type_of(value: &Value) -> Option<String> {
    const MOST_DIGITS: usize = 65;
    const MOST_DECIMALS: usize = 30;
    let precision = |time: &str| if time.contains('.') { "(6)" } else { "" };
    match value {
        Value::Decimal(text) if text.parse::<i64>().is_err() && text.parse::<u64>().is_err() => {
            let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
            let (whole, fraction) = digits.trim_start_matches(['-', '+']).split_once('.').unwrap_or((digits, ""));
            let exponent: isize = exponent.parse().ok()?;
            let (whole, decimals) =
                (whole.len().saturating_add_signed(exponent), fraction.len().saturating_sub_signed(exponent));
            let fits = decimals <= MOST_DECIMALS && whole.saturating_add(decimals) <= MOST_DIGITS;
            (fits && digits.ends_with(|c: char| c.is_ascii_digit()))
                .then(|| format!("DECIMAL({MOST_DIGITS}, {decimals})"))
        }
        Value::Date(_) => Some("DATE".into()),
        Value::Timestamp(text) => Some(format!("DATETIME{}", precision(text))),
        Value::Time(text) => Some(format!("TIME{}", precision(text))),
        _ => None,
    }
}

/// The local time and the offset of an instant.
pub(super) fn split_zone(value: &Value) -> Option<(&str, &str)> {
    let Value::Timestamp(text) = value else { return None };
    let with_offset = || text.split_at_checked(text.len().checked_sub(6).filter(|at| *at > 10)?);
    let in_utc = text.strip_suffix(['Z', 'z']).map(|local| (local, "+00:00"));
    in_utc.or_else(with_offset).filter(|(_, offset)| offset.starts_with(['+', '-']))
}

/// What a column's bytes or dates stand for.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Text(TextKind),
    Bytes,
    Bits,
    /// A double with this many decimals, as the sum of a `FLOAT(7,2)` has.
    Rounded(u8),
}

impl Kind {
    pub fn of(column: &mysql_async::Column) -> Self {
        match column.column_type() {
            ColumnType::MYSQL_TYPE_DECIMAL | ColumnType::MYSQL_TYPE_NEWDECIMAL => Self::Text(TextKind::Decimal),
            ColumnType::MYSQL_TYPE_JSON => Self::Text(TextKind::Json),
            ColumnType::MYSQL_TYPE_DATE | ColumnType::MYSQL_TYPE_NEWDATE => Self::Text(TextKind::Date),
            ColumnType::MYSQL_TYPE_BIT => Self::Bits,
            ColumnType::MYSQL_TYPE_DOUBLE if column.decimals() < ANY_DECIMALS => Self::Rounded(column.decimals()),
            _ if column.character_set() == BINARY_CHARSET => Self::Bytes,
            _ => Self::Text(TextKind::Text),
        }
    }

    #[inline]
    pub fn decode(self, value: Option<&Wire>, rows: &mut RowsBuilder) -> Slot {
        let unsigned = |value: u64| i64::try_from(value).map_or(Slot::UInt(value), Slot::Int);
        match (value.unwrap_or(&Wire::NULL), self) {
            (Wire::NULL, _) => Slot::Null,
            (Wire::Int(value), _) => Slot::Int(*value),
            (Wire::UInt(value), _) => unsigned(*value),
            (Wire::Double(value), Self::Rounded(decimals)) => {
                Slot::Float(format!("{value:.0$}", usize::from(decimals)).parse().unwrap_or(*value))
            }
            (Wire::Double(value), _) => Slot::Float(*value),
            // Widening 0.1 directly would give 0.10000000149.
            (Wire::Float(value), _) => Slot::Float(value.to_string().parse().unwrap_or(f64::from(*value))),
            (Wire::Bytes(bytes), _) if !rows.admits(bytes.len()) => Slot::Null,
            (Wire::Bytes(bytes), Self::Text(kind)) => rows.utf8(kind, bytes),
            (Wire::Bytes(bytes), Self::Bytes | Self::Rounded(_)) => rows.bytes(bytes),
            (Wire::Bytes(bytes), Self::Bits) => {
                unsigned(bytes.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))
            }
            (&Wire::Date(year, month, day, hour, minute, second, micros), _) => {
                let [century, year_of] = [year / 100, year % 100].map(|part| pair(part.try_into().unwrap_or(0)));
                let date = [century, year_of, "-", pair(month), "-", pair(day)];
                let time = ["T", pair(hour), ":", pair(minute), ":", pair(second), &fraction(micros)];
                let kind = |kind| if year == 0 || month == 0 || day == 0 { TextKind::Text } else { kind };
                match self {
                    Self::Text(TextKind::Date) => rows.joined(kind(TextKind::Date), date),
                    _ => rows.joined(kind(TextKind::Timestamp), date.into_iter().chain(time)),
                }
            }
            (&Wire::Time(negative, days, hour, minute, second, micros), _) => {
                let (sign, hours) = (if negative { "-" } else { "" }, days * 24 + u32::from(hour));
                let kind = if negative || days > 0 { TextKind::Text } else { TextKind::Time };
                rows.text(kind, &format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros)))
            }
        }
    }
}

/// Two digits, without the cost of formatting.
#[inline]
fn pair(number: u8) -> &'static str {
    const PAIRS: &str = "\
        0001020304050607080910111213141516171819202122232425262728293031323334353637383940414243444546474849\
        5051525354555657585960616263646566676869707172737475767778798081828384858687888990919293949596979899";
    PAIRS.get(usize::from(number) * 2..usize::from(number) * 2 + 2).unwrap_or("00")
}

fn fraction(micros: u32) -> String {
    if micros == 0 { String::new() } else { format!(".{micros:06}") }
}

pub(super) fn column(column: &mysql_async::Column) -> Column {
    let (flags, is_binary) = (column.flags(), column.character_set() == BINARY_CHARSET);
    let either = |binary, text| if is_binary { binary } else { text };
    let name = match column.column_type() {
        _ if flags.contains(ColumnFlags::ENUM_FLAG) => "enum",
        _ if flags.contains(ColumnFlags::SET_FLAG) => "set",
        ColumnType::MYSQL_TYPE_TINY => "tinyint",
        ColumnType::MYSQL_TYPE_SHORT => "smallint",
        ColumnType::MYSQL_TYPE_INT24 => "mediumint",
        ColumnType::MYSQL_TYPE_LONG => "int",
        ColumnType::MYSQL_TYPE_LONGLONG => "bigint",
        ColumnType::MYSQL_TYPE_FLOAT => "float",
        ColumnType::MYSQL_TYPE_DOUBLE => "double",
        ColumnType::MYSQL_TYPE_DECIMAL | ColumnType::MYSQL_TYPE_NEWDECIMAL => "decimal",
        ColumnType::MYSQL_TYPE_DATE | ColumnType::MYSQL_TYPE_NEWDATE => "date",
        ColumnType::MYSQL_TYPE_TIME | ColumnType::MYSQL_TYPE_TIME2 => "time",
        ColumnType::MYSQL_TYPE_DATETIME | ColumnType::MYSQL_TYPE_DATETIME2 => "datetime",
        ColumnType::MYSQL_TYPE_TIMESTAMP | ColumnType::MYSQL_TYPE_TIMESTAMP2 => "timestamp",
        ColumnType::MYSQL_TYPE_YEAR => "year",
        ColumnType::MYSQL_TYPE_BIT => "bit",
        ColumnType::MYSQL_TYPE_JSON => "json",
        ColumnType::MYSQL_TYPE_GEOMETRY => "geometry",
        ColumnType::MYSQL_TYPE_VECTOR => "vector",
        ColumnType::MYSQL_TYPE_NULL => "null",
        ColumnType::MYSQL_TYPE_STRING => either("binary", "char"),
        ColumnType::MYSQL_TYPE_VARCHAR | ColumnType::MYSQL_TYPE_VAR_STRING => either("varbinary", "varchar"),
        _ => either("blob", "text"),
    };
    let sign = if name.ends_with("int") && flags.contains(ColumnFlags::UNSIGNED_FLAG) { " unsigned" } else { "" };
    Column { name: column.name_str().into_owned(), type_name: [name, sign].concat() }
}
