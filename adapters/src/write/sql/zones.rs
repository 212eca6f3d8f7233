//! MySQL prints a `timestamp` in the session's time zone. When clocks go back, two instants print alike, and it reads
//! both as the same one. The other is therefore held with its offset, and written back in a zone that has no such hour.

use std::collections::{BTreeSet, HashMap};

use sandal_core::Dialect;
use sandal_core::catalog::Column;

use super::SqlWriter;
use super::datum::{Datum, mysql_string};
use super::trace::{Row, Touched};
use crate::Result;
use crate::engine::Ran;
use crate::rows::{Caps, TextKind};

/// How many times one read converts.
const TIMES_AT_ONCE: usize = 500;

pub(super) fn is_zoned(dialect: Dialect, column: &Column) -> bool {
    dialect == Dialect::Mysql && column.type_name.starts_with("timestamp")
}

/// SQL for the seconds by which a column's value is ahead of UTC, if its text would be read as another instant.
pub(super) fn offset_of(column: &str) -> String {
    format!(
        "CASE WHEN UNIX_TIMESTAMP({column}) <> UNIX_TIMESTAMP(CONCAT({column})) AND UNIX_TIMESTAMP({column}) > 0 THEN \
         CAST(TIMESTAMPDIFF(SECOND, '1970-01-01', CONCAT({column})) - FLOOR(UNIX_TIMESTAMP({column})) AS SIGNED) END"
    )
}

pub(super) fn add_offset(value: &mut Datum, seconds: i64) {
    if let Datum::Text(kind, text) = value {
        let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
        *kind = TextKind::TimestampTz;
        *text = format!("{text}{sign}{:02}:{:02}", minutes / 60, minutes % 60).into();
    }
}

/// The local time and the offset of a value that is held with one.
pub(super) fn split_offset(value: &Datum) -> Option<(&str, &str)> {
    let Datum::Text(TextKind::TimestampTz, text) = value else { return None };
    text.split_at_checked(text.len().checked_sub("+00:00".len())?)
}

/// Each value that the rows of a table have, or are to get, in a `timestamp` column.
fn times<'t>(touched: &'t mut Touched<'_>) -> impl Iterator<Item = &'t mut Datum> {
    let zoned = &touched.shape.zoned;
    let values = touched.rows.iter_mut().flat_map(|Row { before, assigned, .. }| {
        let assigned = assigned.iter_mut().filter_map(|(column, value)| Some((*column, value.as_mut()?)));
        before.iter_mut().enumerate().chain(assigned)
    });
    values.filter_map(move |(column, value)| zoned.contains(&column).then_some(value))
}

impl SqlWriter<'_> {
    /// Writes the rows of an undo back: if any time among them has an offset, with that for the session's zone.
    pub(super) async fn restore_instants(&mut self) -> Result<Ran> {
        let offset = self.times().find_map(|time| Some(mysql_string(split_offset(time)?.1)));
        let Some(zone) = offset else { return self.restore().await };
        let usual: Vec<_> = self.times().map(|time| time.clone()).collect();
        let converted = self.convert(&usual, &zone).await?;
        self.times().zip(converted).for_each(|(time, converted)| *time = converted);
        self.session.run(&format!("SET @sandal_zone = @@time_zone, time_zone = {zone}"), &[], Caps::NONE).await?;
        let restored = self.restore().await;
        let reset = self.session.run("SET time_zone = @sandal_zone", &[], Caps::NONE).await;
        self.times().zip(usual).for_each(|(time, usual)| *time = usual);
        restored.and_then(|ran| reset.map(|_| ran))
    }

    fn times(&mut self) -> impl Iterator<Item = &mut Datum> {
        self.trace.tables.iter_mut().flat_map(|touched| times(touched))
    }

    /// The same instants as they read in `zone`. NULL and the zero date stay as they are.
    async fn convert(&mut self, times: &[Datum], zone: &str) -> Result<Vec<Datum>> {
        let conversion = |time: &Datum| match (time, split_offset(time)) {
            (_, Some((local, own))) => {
                Some(format!("CONVERT_TZ({}, {}, {zone})", mysql_string(local), mysql_string(own)))
            }
            (Datum::Text(TextKind::Timestamp, local), _) => {
                Some(format!("CONVERT_TZ({}, @@time_zone, {zone})", mysql_string(local)))
            }
            _ => None,
        };
        let distinct = Vec::from_iter(times.iter().filter_map(conversion).collect::<BTreeSet<_>>());
        let mut converted = HashMap::new();
        for conversions in distinct.chunks(TIMES_AT_ONCE) {
            let read = self.session.read(&format!("SELECT {}", conversions.join(", ")), &[], Caps::NONE).await?;
            converted.extend(conversions.iter().zip(read.iter().flat_map(super::datum::data)));
        }
        let in_zone = |time: &Datum| conversion(time).and_then(|sql| converted.get(&sql)).unwrap_or(time).clone();
        Ok(times.iter().map(in_zone).collect())
    }
}
