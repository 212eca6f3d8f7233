//! The last stage: the model's answer, shown as it streams in.

use sandal_adapters::Rows;
use serde_json::{Map, Value, json};

use super::pipeline::Pipeline;
use super::statistics;
use crate::failure::Result;
use crate::model::{Assistant, prompt};
use crate::operation::Report;
use crate::render::screen::{self, one_line, shorten};
use crate::render::sheet::{Entry, Sheet};
use crate::render::{markdown, outcome};

const ROWS_SENT: usize = 50;
const LONGEST_VALUE: usize = 200;
const SAMPLE_BYTES: usize = 16 * 1024;

/// The first rows as objects, with long values cut.
pub fn sample(rows: &Rows, most: usize) -> Value {
    let Sheet { names, rows } = Sheet::from(rows);
    let object = |row: &Vec<Entry>| {
        let mut fields = Map::new();
        for (position, (name, entry)) in names.iter().zip(row).enumerate() {
            let name = if fields.contains_key(name) { format!("{name}_{}", position + 1) } else { name.clone() };
            fields.insert(name, json!((*entry != Entry::Null).then(|| shorten(entry.text(), LONGEST_VALUE))));
        }
        Value::Object(fields)
    };
    let mut used = 0;
    let fits = |object: &Value| {
        used += object.to_string().len();
        used <= SAMPLE_BYTES
    };
    rows.iter().take(most).map(object).take_while(fits).collect()
}

/// Asks for the answer, shows each block as it is finished, and returns the whole.
pub fn stream(pipeline: &Pipeline, question: &str, report: &Report, rows: &Rows) -> Result<String> {
    let Assistant { model, secrets, markdown, .. } = pipeline.assistant;
    let mut result = json!({
        "params": secrets.mask_params(&report.operation.query, report.operation.params_json()),
        "row_count": rows.len(),
        "truncated": rows.truncated(),
        "warnings": outcome::warnings(&report.answer),
        "statistics": statistics::summarise(&Sheet::from(rows)),
        "first_rows": sample(rows, ROWS_SENT),
    });
    secrets.mask_json(&mut result);
    let query = secrets.mask_query(pipeline.runner.database.dialect(), &report.operation.query);
    let request =
        prompt::for_answer(&secrets.mask_entry(pipeline.runner.database.dialect(), question), &query, &result);
    let mut pending = String::new();
    let whole = pipeline.runner.waiter.watched("Answering", async |spinner| {
        let on_text = |text: &str| {
            if pipeline.json {
                return;
            }
            pending.push_str(text);
            if text.contains('\n') {
                let finished = markdown::take_finished(&mut pending);
                // A closed output fails again below, where it can be reported.
                let _ = spinner.suspend(|| show(&finished, *markdown));
            }
            spinner.set_message(latest_words(&pending));
        };
        model.complete(&request, spinner, on_text).await
    });
    show(&pending, *markdown)?;
    whole?
}

/// The end of the block that is still arriving, for the spinner's line.
fn latest_words(pending: &str) -> String {
    let line = pending.trim_end().rsplit('\n').next().unwrap_or_default();
    let start = line.char_indices().rev().nth(screen::prose_width() - 4).map_or(0, |(start, _)| start);
    one_line(line.get(start..).unwrap_or_default()).into_owned()
}

pub fn show(text: &str, as_markdown: bool) -> Result<()> {
    if text.trim().is_empty() {
        return Ok(());
    }
    let text = if as_markdown { markdown::render(text, screen::prose_width()) } else { screen::lines(text) };
    screen::say(format_args!("\n{}", text.trim_matches('\n')))
}
