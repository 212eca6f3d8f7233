//! `sandal-db review`.

use std::path::{Path, PathBuf};

use sandal_adapters::{Dialect, Guard, ReviewFinding, Severity};
use serde::Serialize;

use super::{check, inspect};
use crate::args::{ReviewArgs, Shared, Target};
use crate::failure::{Exit, Failure, Result};
use crate::render::screen::{self, BOLD, DIM, RED, YELLOW, counted, lines, one_line, paint};
use crate::{environment, input};

#[derive(Serialize)]
struct Found {
    file: String,
    #[serde(flatten)]
    finding: ReviewFinding,
}

pub fn run(args: &ReviewArgs, shared: &Shared) -> Result<Exit> {
    let mut files = Vec::new();
    args.files.iter().try_for_each(|path| gather(path, &mut files))?;
    if files.is_empty() {
        return Err(Failure::usage("there is no `.sql` file to review"));
    }
    let guard = guard(args, shared)?;
    let mut all = Vec::new();
    for path in &files {
        let script =
            std::io::read_to_string(input::open(Some(path))?).map_err(|error| input::unreadable(path, &error))?;
        let findings = if args.in_transaction { guard.review_in_transaction(&script) } else { guard.review(&script) };
        all.extend(findings.into_iter().map(|finding| Found { file: path.display().to_string(), finding }));
    }
    let count = |severity| all.iter().filter(|found| found.finding.severity == severity).count() as u64;
    if shared.wants_json() {
        screen::say_json(&all)?;
    } else {
        let annotates = args.github || environment::variable("GITHUB_ACTIONS").is_some_and(|value| value == "true");
        let mut parts: Vec<_> = all.iter().map(if annotates { annotation } else { diagnostic }).collect();
        let [errors, warnings, notes] = [Severity::Error, Severity::Warning, Severity::Note]
            .map(|severity| counted(count(severity), &severity.to_string()));
        parts.push(format!("{errors}, {warnings} and {notes} in {}", counted(files.len() as u64, "file")));
        screen::say(parts.join("\n"))?;
    }
    Ok(if count(Severity::Error) > 0 { Exit::Blocked } else { Exit::Done })
}

fn guard(args: &ReviewArgs, shared: &Shared) -> Result<Guard> {
    let guard = match &args.url {
        Some(url) => inspect::inspect(&Target { url: Some(url.clone()) }, shared, "review", async |database| {
            database.guard().await
        })?,
        None => check::guard(args.dialect, args.catalog.as_deref(), shared)?,
    };
    match (guard.dialect(), args.dialect) {
        (own, Some(given)) if own != given => {
            Err(Failure::usage(format_args!("the database is {own}, and the dialect is {given}")))
        }
        (Dialect::Postgres | Dialect::Mysql, _) => Ok(guard),
        (other, _) => Err(Failure::usage(format_args!("`review` reads PostgreSQL and MySQL, and not {other}"))),
    }
}

/// A file, or the `.sql` files under a folder in the order of their names.
fn gather(path: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    let entries =
        path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>());
    let mut entries = entries.map_err(|error| input::unreadable(path, &error))?;
    entries.retain(|entry| entry.is_dir() || entry.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("sql")));
    entries.sort();
    entries.iter().try_for_each(|entry| gather(entry, files))
}

fn diagnostic(Found { file, finding }: &Found) -> String {
    let style = match finding.severity {
        Severity::Error => RED,
        Severity::Warning => YELLOW,
        Severity::Note => DIM,
    };
    let place = paint(BOLD, format_args!("{}:{}:", one_line(file), finding.line));
    let mut text =
        format!("{place} {}[{}]: {}", paint(style, finding.severity), finding.rule, one_line(&finding.message));
    // Nearly every statement takes a lock, and the note on the timeout gives that advice once.
    if finding.severity > Severity::Note || finding.suggestion.is_some() {
        text += &format!("\n     help: {}", one_line(&finding.hint));
    }
    text.extend(
        finding.suggestion.iter().map(|steps| format!("\n  instead: {};", lines(steps).replace('\n', "\n           "))),
    );
    text
}

/// A workflow command of GitHub Actions, which shows the finding beside its line in a pull request.
fn annotation(Found { file, finding }: &Found) -> String {
    let escaped = |text: &str| lines(text).replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let level = if finding.severity == Severity::Note { "notice".to_owned() } else { finding.severity.to_string() };
    let instead = finding.suggestion.as_ref().map_or(String::new(), |steps| format!("\ninstead: {steps};"));
    let message = escaped(&format!("{}\nhelp: {}{instead}", finding.message, finding.hint));
    let file = escaped(file).replace(':', "%3A").replace(',', "%2C");
    format!("::{level} file={file},line={},title={}::{message}", finding.line, finding.rule)
}
