//! Draws tables that fit the terminal.

use anstyle::Style;
use comfy_table::{CellAlignment, ContentArrangement, ContentLineStyle, Table, presets};
use unicode_width::UnicodeWidthStr;

use super::screen::{BOLD, DIM, paint};
use super::wrap::{hang, wrap};

/// A column narrower than this is harder to read than a list of fields.
const NARROWEST_COLUMN: usize = 10;

/// Draws cells that hold no control characters. When the columns cannot fit `width`, each row becomes a record.
pub fn draw(header: &[String], rows: &[Vec<String>], alignments: &[CellAlignment], width: Option<usize>) -> String {
    let (mut table, lines) = (Table::new(), ContentLineStyle::new('│', '│', '│'));
    table.load_style(presets::UTF8_FULL_CONDENSED.header_lines(lines).content_lines(lines));
    table.force_no_tty().set_header(header).add_rows(rows);
    for (column, alignment) in table.column_iter_mut().zip(alignments) {
        column.set_cell_alignment(*alignment);
    }
    if let Some(width) = width {
        let widths = table.column_max_content_widths();
        let least: usize = widths.iter().map(|width| usize::from(*width).min(NARROWEST_COLUMN) + 3).sum();
        if least >= width && !rows.is_empty() {
            return records(header, rows, width);
        }
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width.try_into().unwrap_or(u16::MAX));
    }
    table.to_string()
}

/// Draws one field a line. A value may have lines of its own.
pub fn records(header: &[String], rows: &[Vec<String>], width: usize) -> String {
    let names = header.iter().map(|name| name.width()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        lines.push(paint(DIM, format_args!("── row {} ──", index + 1)));
        for (name, value) in header.iter().zip(row) {
            if names + 2 + NARROWEST_COLUMN > width {
                lines.extend(wrap([(BOLD, name.as_str()), (Style::new(), ": "), (Style::new(), value)], width));
            } else {
                let label = format!("{}{}", paint(BOLD, name), " ".repeat(names - name.width() + 2));
                lines.extend(hang(&label, wrap([(Style::new(), value.as_str())], width - names - 2)));
            }
        }
    }
    lines.join("\n")
}

/// A left-aligned table as wide as the terminal allows.
pub fn list(header: &[&str], rows: &[Vec<String>]) -> String {
    let header: Vec<_> = header.iter().map(|name| (*name).to_owned()).collect();
    let clean = |row: &Vec<String>| row.iter().map(|cell| super::screen::one_line(cell).into_owned()).collect();
    draw(&header, &rows.iter().map(clean).collect::<Vec<_>>(), &[], super::screen::terminal_width())
}
