//! `sandal-db demo`: the guard at work on a generated SQLite shop.

use std::path::Path;

use sandal_adapters::{Approval, Database, Policy};

use crate::args::{Consent, ModelFlags, Shared};
use crate::failure::{Exit, Failure, Result};
use crate::operation::{Operation, Report, Runner};
use crate::render::screen::{self, BOLD, CYAN, RED, paint};
use crate::render::sheet::{Layout, Sheet};
use crate::render::{approval, outcome};
use crate::wait::Waiter;
use crate::{person, shell, target};

const SHOP: &str = include_str!("demo.sql");
const DELETE: &str = "DELETE FROM orders WHERE status = 'void'";
const LATE_ORDERS: &str = "INSERT INTO orders (customer_id, status, placed_on) \
    VALUES (1, 'void', '2026-12-31'), (2, 'void', '2026-12-31'), (3, 'void', '2026-12-31')";

pub fn run(model: &ModelFlags, shared: &Shared) -> Result<Exit> {
    let folder = tempfile::Builder::new().prefix("sandal-demo-").tempdir()?;
    let path = folder.path().join("shop.db");
    write_unguarded(&path, SHOP)?;
    let url = path.display().to_string();
    target::using(&url, Policy::read_write(), target::options(shared, "demo")?, |database, waiter| {
        tour(database, waiter, &path)
    })?;
    if !person::is_present() || screen::terminal_width().is_none() {
        return Ok(Exit::Done);
    }
    heading("Your turn. This shell is on the same shop, which is thrown away when you leave.")?;
    shell::run_on_demo(&url, model, shared)
}

/// Stands for the shop's own application, which does not go through Sandal.
fn write_unguarded(path: &Path, script: &str) -> Result<()> {
    let write = rusqlite::Connection::open(path).and_then(|shop| shop.execute_batch(script));
    write.map_err(|error| Failure::new(Exit::Failed, format_args!("cannot write the demo's database: {error}")))
}

fn heading(text: &str) -> Result<()> {
    screen::say(format_args!("\n{}\n", paint(BOLD, text)))
}

fn tour(database: &Database, waiter: &Waiter, path: &Path) -> Result<()> {
    let runner =
        Runner { database, waiter, consent: &Consent::default(), may_ask: false, confirm_reads: false, dry_run: false };
    let run = |query: &str| runner.run(Operation { query: query.to_owned(), params: Vec::new() });
    screen::say("A SQLite shop with 250 customers and 1,200 orders, behind the guard in read-write mode.")?;

    heading("1. Every read is bounded")?;
    let read = run("SELECT * FROM orders")?;
    let ran = read.answer.verdict.as_ref().and_then(|verdict| verdict.query.as_deref()).unwrap_or_default();
    screen::say(format_args!("sent  {}\nran   {}", paint(CYAN, &read.operation.query), paint(CYAN, ran)))?;
    let mut sheet = Sheet::from(&read.answer.rows);
    sheet.rows.truncate(3);
    screen::say(sheet.draw(Layout::Fitted, screen::terminal_width()))?;
    screen::say(format_args!("The first 3 of the {} that came back.", outcome::summary(&read)))?;

    heading("2. A DROP hidden behind a read is blocked")?;
    let Report { operation, answer, .. } = run("SELECT * FROM orders; DROP TABLE orders")?;
    answer.verdict.iter().try_for_each(|verdict| screen::say(approval::blocked(&operation, verdict)))?;

    heading("3. A write is counted first, cascades included")?;
    let preview = waiter.quietly(database.preview(DELETE, &[]))??;
    screen::say(approval::write(&preview, None))?;

    heading("4. A write cannot exceed its approval")?;
    screen::say("A person approves that preview. Meanwhile the shop voids three more orders.")?;
    write_unguarded(path, LATE_ORDERS)?;
    let answer = waiter.quietly(database.answer(preview, Approval::by("demo")))?;
    screen::say(paint(RED, outcome::summary(&Report { answer, ..Report::default() })))?;
    let left = waiter.quietly(database.query("SELECT count(*) FROM orders WHERE status = 'void'", &[]))??;
    left.iter()
        .flat_map(|row| row.iter())
        .try_for_each(|count| screen::say(format_args!("{count} void orders are still there.")))
}
