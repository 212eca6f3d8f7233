//! `sandal-db query --all`: every row of a read, printed as it arrives.

use sandal_adapters::{Answer, Database, Error, RowStream, Rows};
use serde_json::json;

use crate::failure::{Exit, Failure, Result};
use crate::operation::{Operation, Report};
use crate::render::csv::Csv;
use crate::render::outcome;
use crate::render::screen::{self, DIM, YELLOW, counted, one_line, paint};
use crate::render::sheet::{Layout, Sheet};
use crate::wait::Waiter;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Table,
    Csv,
    Json,
}

/// What is known once the rows have ended, well or not.
#[derive(Default)]
struct Ending {
    rows: u64,
    warnings: Vec<sandal_adapters::Warning>,
    error: Option<Error>,
}

pub fn run(database: &Database, waiter: &Waiter, operation: Operation, format: Format) -> Result<Exit> {
    let mut stream = match waiter.on("Running", database.stream(&operation.query, &operation.params))? {
        Ok(stream) => stream,
        Err(error) => {
            let report = Report { operation, answer: error.into(), ..Report::default() };
            match format {
                Format::Json => screen::say_json(&report.answer)?,
                _ => outcome::show(&report, Layout::Fitted)?,
            }
            return Ok(report.exit());
        }
    };
    let ending = waiter.quietly(async {
        match format {
            Format::Table => as_tables(&mut stream).await,
            Format::Csv => as_csv(&mut stream).await,
            Format::Json => as_json(&mut stream).await,
        }
    })??;
    if format == Format::Json {
        return Ok(ending.error.map_or(Exit::Done, |error| error.code().class().into()));
    }
    let mut answer = Answer::default();
    answer.verdict = Some(stream.verdict().clone());
    outcome::show_warnings(&answer);
    ending.warnings.iter().for_each(|warning| screen::aside(paint(YELLOW, one_line(&warning.to_string()))));
    let Some(error) = ending.error else { return Ok(Exit::Done) };
    let mut failure = Failure::from(error);
    if ending.rows > 0 {
        failure.message = format!("the export broke off after {}: {}", counted(ending.rows, "row"), failure.message);
    }
    Err(failure)
}

/// Hands each batch to `print`. Only a failure to print is an error here.
async fn drain(stream: &mut RowStream, mut print: impl FnMut(&Rows) -> Result<()>) -> Result<Ending> {
    let mut ending = Ending::default();
    loop {
        match stream.next().await {
            Ok(Some(rows)) => {
                print(&rows)?;
                ending.rows += rows.len() as u64;
                ending.warnings.extend_from_slice(rows.warnings());
            }
            Ok(None) => return Ok(ending),
            Err(error) => return Ok(Ending { error: Some(error), ..ending }),
        }
    }
}

async fn as_tables(stream: &mut RowStream) -> Result<Ending> {
    let draw = |rows: &Rows| match rows.is_empty() {
        true => Ok(()),
        false => screen::say(Sheet::from(rows).draw(Layout::Fitted, screen::terminal_width())),
    };
    let ending = drain(stream, draw).await?;
    if ending.error.is_none() {
        screen::say(paint(DIM, counted(ending.rows, "row")))?;
    }
    Ok(ending)
}

async fn as_csv(stream: &mut RowStream) -> Result<Ending> {
    let mut csv = Csv::new();
    let ending = drain(stream, |rows| csv.add(rows)).await?;
    csv.finish()?;
    Ok(ending)
}

/// The answer of `query --json`, piece by piece.
async fn as_json(stream: &mut RowStream) -> Result<Ending> {
    screen::put(&format!(r#"{{"verdict":{},"rows":["#, screen::json(stream.verdict())?))?;
    let (mut columns, mut separator) = (Vec::new(), "");
    let print = |rows: &Rows| {
        if columns.is_empty() {
            columns = rows.columns().to_vec();
        }
        if !rows.is_empty() {
            let array = screen::json(rows)?;
            screen::put(std::mem::replace(&mut separator, ","))?;
            screen::put(array.get(1..array.len() - 1).unwrap_or(""))?;
        }
        Ok(())
    };
    let ending = drain(stream, print).await?;
    let rest = screen::json(&json!({
        "columns": columns, "truncated": ending.error.is_some(), "affected": null, "cascades": [],
        "warnings": ending.warnings, "error": ending.error,
    }))?;
    screen::put(&format!("]{}\n", rest.replacen('{', ",", 1)))?;
    Ok(ending)
}
