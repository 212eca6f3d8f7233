//! Statistics of a result, computed here and not by a model.

use comfy_table::CellAlignment;
use sandal_adapters::Rows;
use serde::Serialize;

use crate::render::screen::{BOLD, YELLOW, one_line, paint};
use crate::render::sheet::{Entry, Sheet};
use crate::render::table;

/// One column of quantities. As in SQL, NULL is left out of everything but `nulls`.
#[derive(Debug, PartialEq, Serialize)]
pub struct Summary {
    column: String,
    count: usize,
    nulls: usize,
    /// As the engine gave it.
    min: String,
    max: String,
    mean: f64,
    median: f64,
    /// The sample standard deviation, as SQL's `stddev` gives.
    std_dev: Option<f64>,
}

/// A summary for each column of quantities. A single row has none.
pub fn summarise(sheet: &Sheet) -> Vec<Summary> {
    let measures = sheet.names.iter().enumerate().filter(|(index, _)| sheet.rows.len() > 1 && sheet.is_measure(*index));
    measures.filter_map(|(index, name)| summary(name, sheet.column(index).collect())).collect()
}

fn summary(name: &str, entries: Vec<&Entry>) -> Option<Summary> {
    let mut sorted: Vec<_> = entries.iter().filter_map(|entry| Some((entry.number()?, entry.text()))).collect();
    // Long integers can share a double, so their digits settle the order.
    sorted.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.parse::<i128>().ok().cmp(&b.1.parse().ok())));
    let count = sorted.len();
    let (min, max) = (sorted.first()?, sorted.last()?);
    let mean = sorted.iter().map(|(value, _)| value).sum::<f64>() / count as f64;
    let squares: f64 = sorted.iter().map(|(value, _)| (value - mean).powi(2)).sum();
    Some(Summary {
        column: name.to_owned(),
        count,
        nulls: entries.iter().filter(|entry| ***entry == Entry::Null).count(),
        min: min.1.to_owned(),
        max: max.1.to_owned(),
        mean,
        median: sorted.get((count - 1) / 2)?.0.midpoint(sorted.get(count / 2)?.0),
        std_dev: (count > 1).then(|| (squares / (count - 1) as f64).sqrt()),
    })
}

/// The table, under a line that says so if the rows are only part of the result.
pub fn draw(summaries: &[Summary], rows: &Rows, width: Option<usize>) -> String {
    let header = ["column", "count", "nulls", "min", "max", "mean", "median", "std dev"].map(str::to_owned);
    let row = |summary: &Summary| {
        let Summary { column, count, nulls, min, max, mean, median, std_dev } = summary;
        let mut row =
            vec![one_line(column).into_owned(), count.to_string(), nulls.to_string(), min.clone(), max.clone()];
        row.extend([Some(*mean), Some(*median), *std_dev].map(|value| value.map(rounded).unwrap_or_default()));
        row
    };
    let mut alignments = vec![CellAlignment::Left];
    alignments.resize(header.len(), CellAlignment::Right);
    let table = table::draw(&header, &summaries.iter().map(row).collect::<Vec<_>>(), &alignments, width);
    let title = match rows.truncated() {
        true => {
            paint(YELLOW, format_args!("Statistics of the first {} rows only: the result was truncated", rows.len()))
        }
        false => paint(BOLD, "Statistics"),
    };
    format!("\n{title}\n{table}")
}

/// Two decimals, or four significant digits where that shows more.
fn rounded(value: f64) -> String {
    let decimals = (3.0 - value.abs().log10().floor()).clamp(2.0, 30.0) as usize;
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sheet(name: &str, values: &[&str]) -> Sheet {
        let entry = |value: &&str| if value.is_empty() { Entry::Null } else { Entry::Number((*value).to_owned()) };
        Sheet { names: vec![name.to_owned()], rows: values.iter().map(|value| vec![entry(value)]).collect() }
    }

    #[test]
    fn nulls_are_counted_apart_and_never_as_zero() {
        let summaries = summarise(&sheet("paid", &["10", "", "2.50", "4", "", "3.5"]));
        let Summary { count, nulls, min, max, mean, median, std_dev, .. } = &summaries[0];
        assert_eq!((*count, *nulls, min.as_str(), max.as_str(), *mean, *median), (4, 2, "2.50", "10", 5.0, 3.75));
        assert_eq!(rounded(std_dev.unwrap()), "3.391");
    }

    #[test]
    fn identifiers_are_not_averaged() {
        for name in ["id", "ID", "_id", "user_id", "userId", "CustomerID"] {
            assert_eq!(summarise(&sheet(name, &["1", "2"])), [], "{name}");
        }
        assert_eq!(summarise(&sheet("PAID", &["1", "2"])).len(), 1);
    }

    #[test]
    fn extremes_stay_exact() {
        let summaries = summarise(&sheet("n", &["9007199254740993", "9007199254740992"]));
        assert_eq!((summaries[0].min.as_str(), summaries[0].max.as_str()), ("9007199254740992", "9007199254740993"));
        assert_eq!([0.0, 100.0, 0.000_012_34, 1234.567].map(rounded), ["0", "100", "0.00001234", "1234.57"]);
    }
}
