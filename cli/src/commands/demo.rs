//! `sandal-db demo`: the guard at work on a generated SQLite shop.

use std::fs::File;
use std::io;
use std::path::Path;

use sandal_adapters::{Approval, Database, Ledger, Options, Policy};

use crate::args::{Consent, ModelFlags, Shared};
use crate::failure::{Exit, Failure, Result};
use crate::operation::{Operation, Report, Runner};
use crate::render::screen::{self, BOLD, CYAN, GREEN, paint};
use crate::render::sheet::{Layout, Sheet};
use crate::render::{approval, outcome};
use crate::wait::Waiter;
use crate::{person, shell, target};

pub const SHOP: &str = include_str!("demo.sql");
const KEPT_AS: &str = "shop.db";
const POLICY: &str = "mode = \"read-write\"\n[access.masks]\n\"customers.email\" = \"hidden\"";
const UPDATE: &str = "UPDATE orders SET status = 'paid' WHERE status = 'pending' AND id < 30";
const LATE_ORDER: &str = "UPDATE orders SET status = 'pending' WHERE id = 1";
const WATCHED: &str = "SELECT id, status FROM orders WHERE id IN (1, 9, 18, 27)";

pub fn run(model: &ModelFlags, shared: &Shared) -> Result<Exit> {
    let folder = tempfile::Builder::new().prefix("sandal-demo-").tempdir()?;
    let path = folder.path().join(KEPT_AS);
    write_unguarded(&path, SHOP)?;
    let kept = keep_a_copy(&path);
    let ledger = Some(Ledger::at(&folder.path().join("ledger.db").display().to_string())?);
    let (url, options) = (path.display().to_string(), Options { ledger, ..target::options(shared, "demo")? });
    let policy = Policy::from_toml(POLICY).map_err(Failure::usage)?;
    target::using(&url, policy, options, |database, waiter| tour(database, waiter, &path, shared))?;
    heading(&match &kept {
        Ok(()) => format!("A fresh shop is now in ./{KEPT_AS}, which the manual's examples use."),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            format!("./{KEPT_AS} was there already, and is left as it is.")
        }
        Err(error) => format!("The shop could not be kept as ./{KEPT_AS}: {error}."),
    })?;
    if !person::is_present() || screen::terminal_width().is_none() {
        return Ok(Exit::Done);
    }
    let (url, place) = if kept.is_ok() { (KEPT_AS, "that shop") } else { (url.as_str(), "a copy that is thrown away") };
    screen::say(format_args!("Your turn. This shell is on {place}.\n"))?;
    shell::run_on_demo(url, model, shared)
}

/// It never replaces a file.
fn keep_a_copy(shop: &Path) -> io::Result<()> {
    let (mut source, mut copy) = (File::open(shop)?, File::create_new(KEPT_AS)?);
    io::copy(&mut source, &mut copy).map(drop).inspect_err(|_| _ = std::fs::remove_file(KEPT_AS))
}

/// Stands for the shop's own application, which does not go through Sandal.
pub fn write_unguarded(path: &Path, script: &str) -> Result<()> {
    let write = rusqlite::Connection::open(path).and_then(|shop| shop.execute_batch(script));
    write.map_err(|error| Failure::new(Exit::Failed, format_args!("cannot write the demo's database: {error}")))
}

fn heading(text: &str) -> Result<()> {
    screen::say(format_args!("\n{}\n", paint(BOLD, text)))
}

fn tour(database: &Database, waiter: &Waiter, path: &Path, shared: &Shared) -> Result<()> {
    let consent = Consent::default();
    let runner = Runner { may_ask: false, ..Runner::new(database, waiter, &consent, shared) };
    let run = |query: &str| runner.run(Operation::of(query));
    let show = |report: &Report| {
        let mut sheet = Sheet::from(&report.answer.rows);
        sheet.rows.truncate(4);
        screen::say(sheet.draw(Layout::Fitted, screen::terminal_width()))
    };
    screen::say(
        "A SQLite shop with 250 customers and 1,200 orders, behind a policy that masks each customer's email.",
    )?;

    heading("1. A read is bounded, and masked values stay hidden")?;
    let read = run("SELECT * FROM customers")?;
    screen::say(paint(CYAN, &read.operation.query))?;
    show(&read)?;
    screen::say(format_args!("The first 4 of the {} that came back.", outcome::summary(&read)))?;

    heading("2. A DROP hidden behind a read is blocked")?;
    let Report { operation, answer, .. } = run("SELECT * FROM orders; DROP TABLE orders")?;
    answer.verdict.iter().try_for_each(|verdict| screen::say(approval::blocked(&operation, verdict)))?;

    heading("3. A write shows its rows before and after")?;
    let preview = waiter.quietly(database.preview(UPDATE, &[]))??;
    screen::say(approval::write(&preview, None))?;

    heading("4. Only the rows that a person saw are changed")?;
    screen::say("A person approves that preview. Meanwhile order 1 becomes pending too.")?;
    write_unguarded(path, LATE_ORDER)?;
    let written = waiter.quietly(database.execute(preview, Approval::by("demo")))??;
    let id = written.id.clone();
    screen::say(paint(GREEN, outcome::summary(&Report::of(written))))?;
    show(&run(WATCHED)?)?;

    heading("5. The write can be undone")?;
    let undone =
        waiter.quietly(async { database.execute(database.undo(&id).await?, Approval::by("demo")).await })??;
    screen::say(paint(GREEN, outcome::summary(&Report::of(undone))))?;
    show(&run(WATCHED)?)
}
