//! JavaScript's dates. The shell's time zone is unknown, so local time is UTC.

use bson::{Bson, DateTime};
use time::{Date, Duration, Month, OffsetDateTime};

use super::values::{integer, number};

/// From a text, milliseconds or another date.
pub(super) fn of(value: &Bson) -> Option<DateTime> {
    match value {
        Bson::DateTime(date) => Some(*date),
        Bson::String(text) => parse(&text.trim().replace('/', "-")).or_else(|| parse(&in_iso_order(text)?)),
        Bson::Int64(millis) => Some(DateTime::from_millis(*millis)),
        _ => truncated(value).map(DateTime::from_millis),
    }
}

fn truncated(value: &Bson) -> Option<i64> {
    number(value).filter(|number| number.abs() <= 8.64e15).map(|number| number as i64)
}

/// Fills in what ISO 8601 lets a writer leave out, to make RFC 3339.
fn parse(text: &str) -> Option<DateTime> {
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, ""));
    let (clock, zone) = time.split_at_checked(time.find(['Z', 'z', '+', '-']).unwrap_or(time.len()))?;
    let zone = match zone.len() {
        0 => "Z".to_owned(),
        3 => format!("{zone}:00"),
        5 => format!("{}:{}", zone.get(..3)?, zone.get(3..)?),
        _ => zone.to_owned(),
    };
    let (date_rest, clock_rest) = ("0000-01-01".get(date.len()..)?, "00:00:00".get(clock.len()..).unwrap_or_default());
    let is_whole = matches!(date.len(), 4 | 7 | 10) && matches!(clock.len(), 0 | 2 | 5 | 8..);
    DateTime::parse_rfc3339_str(format!("{date}{date_rest}T{clock}{clock_rest}{zone}")).ok().filter(|_| is_whole)
}

/// Respells the other usual forms: `2024-1-5`, `Jan 5, 2024` and `5 January 2024`, each with any time after it.
fn in_iso_order(text: &str) -> Option<String> {
    let month = |word: &str| {
        let begins =
            |month: &Month| month.to_string().get(..word.len()).is_some_and(|name| name.eq_ignore_ascii_case(word));
        (0..12).map(|nth| Month::January.nth_next(nth)).find(begins).filter(|_| word.len() >= 3).map(u8::from)
    };
    let (mut rest, mut words) = (text.trim(), [""; 3]);
    for word in &mut words {
        (*word, rest) = rest.split_at_checked(rest.find([' ', ',', '-', '/']).unwrap_or(rest.len()))?;
        rest = rest.trim_start_matches([' ', ',', '-', '/']);
    }
    let (year, month, day) = match words {
        [name, day, year] | [day, name, year] if let Some(month) = month(name) => (year, month, day),
        [year, month, day] => (year, month.parse().ok()?, day),
    };
    let time = rest.replace("GMT", "").replace("UTC", "").replace(' ', "");
    (year.len() == 4).then(|| format!("{year}-{month:02}-{day:0>2}T{time}"))
}

/// Year, month from 0, day, hours, minutes, seconds and milliseconds. Each may run over into the one before.
type Parts = [i64; 7];

pub(super) fn from_parts(given: &[Bson]) -> Option<DateTime> {
    let mut parts = overwritten([1970, 0, 1, 0, 0, 0, 0], 0, given)?;
    if (0..100).contains(&parts[0]) {
        parts[0] += 1900;
    }
    assemble(parts)
}

fn overwritten(mut parts: Parts, first: usize, given: &[Bson]) -> Option<Parts> {
    for (part, value) in parts.get_mut(first..first + given.len())?.iter_mut().zip(given) {
        *part = truncated(value).filter(|number| number.abs() < 1 << 36)?;
    }
    Some(parts)
}

fn assemble([year, month, day, hours, minutes, seconds, millis]: Parts) -> Option<DateTime> {
    let year = i32::try_from(year + month.div_euclid(12)).ok()?;
    let first = Date::from_calendar_date(year, Month::January.nth_next(month.rem_euclid(12) as u8), 1).ok()?;
    let seconds =
        first.midnight().assume_utc().unix_timestamp() + (((day - 1) * 24 + hours) * 60 + minutes) * 60 + seconds;
    Some(DateTime::from_millis(seconds.checked_mul(1000)?.checked_add(millis)?))
}

/// The getters and setters. As in JavaScript, a setter gives the new time in milliseconds.
pub(super) fn method(date: DateTime, name: &str, arguments: &[Bson]) -> Option<Bson> {
    let at = OffsetDateTime::UNIX_EPOCH.checked_add(Duration::milliseconds(date.timestamp_millis()))?;
    let (hours, minutes, seconds, millis) = at.to_hms_milli();
    let month = i64::from(u8::from(at.month())) - 1;
    let parts: Parts =
        [at.year().into(), month, at.day().into(), hours.into(), minutes.into(), seconds.into(), millis.into()];
    let (verb, unit) = name.split_at_checked(3)?;
    let unit = unit.strip_prefix("UTC").unwrap_or(unit);
    let position = ["FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds"]
        .iter()
        .position(|known| *known == unit);
    Some(match (verb, position) {
        _ if matches!(name, "getTime" | "valueOf") => date.timestamp_millis().into(),
        _ if name == "toISOString" => format!("{}T{hours:02}:{minutes:02}:{seconds:02}.{millis:03}Z", at.date()).into(),
        ("get", None) if unit == "Day" => i32::from(at.weekday().number_days_from_sunday()).into(),
        ("get", Some(position)) => integer(*parts.get(position)?),
        ("set", Some(position)) if !arguments.is_empty() => {
            assemble(overwritten(parts, position, arguments)?)?.timestamp_millis().into()
        }
        _ => return None,
    })
}
