//! A bar chart for a result of labels and numbers.

use unicode_width::UnicodeWidthStr;

use super::screen::{CYAN, YELLOW, one_line, paint, shorten};
use super::sheet::Sheet;

const MOST_BARS: usize = 30;
const LONGEST_BAR: usize = 40;

/// The chart, if the sheet is one column of labels and one of quantities, and there is room for it.
pub fn draw(sheet: &Sheet, width: usize) -> Option<String> {
    if sheet.names.len() != 2 || !(2..=MOST_BARS).contains(&sheet.rows.len()) {
        return None;
    }
    let measure = [1, 0].into_iter().find(|index| sheet.is_measure(*index))?;
    let label = |text| shorten(&one_line(text), width / 3).into_owned();
    let labels: Vec<_> = sheet.column(1 - measure).map(|entry| label(entry.text())).collect();
    let label_width = labels.iter().map(|label| label.width()).max()?;
    let value_width = sheet.column(measure).map(|entry| entry.text().len()).max()?;
    let room = width.checked_sub(label_width + value_width + 3).filter(|room| *room >= 4)?.min(LONGEST_BAR);
    let largest = sheet.column(measure).filter_map(|entry| entry.number()).map(f64::abs).reduce(f64::max)?;
    let lines = labels.iter().zip(sheet.column(measure)).map(|(label, entry)| {
        let value = entry.number().unwrap_or_default();
        let eighths = if value == 0.0 { 0 } else { ((value.abs() / largest * (room * 8) as f64) as usize).max(1) };
        let tip = "▏▎▍▌▋▊▉".chars().nth((eighths % 8).wrapping_sub(1));
        let (style, bar) = match value < 0.0 {
            true => (YELLOW, "░".repeat(eighths.div_ceil(8))),
            false => (CYAN, "█".repeat(eighths / 8).chars().chain(tip).collect()),
        };
        let padding = " ".repeat(label_width - label.width());
        format!("{label}{padding} {:>value_width$} {}", entry.text(), paint(style, bar))
    });
    Some(lines.collect::<Vec<_>>().join("\n"))
}
