//! `sandal-db review`.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use sandal_adapters::{Catalog, Dialect, Guard, ReviewFinding, Rule, Severity};
use serde::Serialize;

use super::{check, inspect};
use crate::args::{ReviewArgs, Shared, Target};
use crate::failure::{Exit, Failure, Result};
use crate::render::screen::{self, BOLD, DIM, RED, YELLOW, counted, lines, one_line, paint};
use crate::{environment, input};

#[derive(Serialize)]
struct Found<'a> {
    file: &'a str,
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
    let annotates = args.github || environment::variable("GITHUB_ACTIONS").is_some_and(|value| value == "true");
    let render = |found: &Found| match () {
        () if shared.wants_json() => screen::json(found),
        () if annotates => Ok(annotation(found)),
        () => Ok(diagnostic(found)),
    };
    let rendered = |path: &PathBuf| -> Result<(Vec<Severity>, String)> {
        let (file, findings) = (path.to_string_lossy(), review(&guard, path, args.in_transaction)?);
        let severities = findings.iter().map(|finding| finding.severity).collect();
        let parts: Result<Vec<_>> =
            findings.into_iter().map(|finding| render(&Found { file: &file, finding })).collect();
        Ok((severities, parts?.join(if shared.wants_json() { "," } else { "\n" })))
    };
    // All are collected before any is unwrapped, so that the error is always the first file's.
    let reviews: Vec<_> = files.par_iter().map(rendered).collect();
    let (severities, mut parts): (Vec<_>, Vec<_>) = reviews.into_iter().collect::<Result<_>>()?;
    parts.retain(|part| !part.is_empty());
    let count = |severity| severities.iter().flatten().filter(|own| **own == severity).count() as u64;
    if shared.wants_json() {
        let items = parts.iter().flat_map(|part| [",", part]).skip(1);
        screen::put_all(["["].into_iter().chain(items).chain(["]\n"]))?;
    } else {
        let [errors, warnings, notes] = [Severity::Error, Severity::Warning, Severity::Note]
            .map(|severity| counted(count(severity), &severity.to_string()));
        parts.push(format!("{errors}, {warnings} and {notes} in {}", counted(files.len() as u64, "file")));
        screen::say(parts.join("\n"))?;
    }
    Ok(if count(Severity::Error) > 0 { Exit::Blocked } else { Exit::Done })
}

fn review(guard: &Guard, path: &Path, in_transaction: bool) -> Result<Vec<ReviewFinding>> {
    let script = std::io::read_to_string(input::open(Some(path))?).map_err(|error| input::unreadable(path, &error))?;
    let wrapped = in_transaction.then(|| guard.review_in_transaction(&script));
    Ok(wrapped.filter(|findings| !is_run_bare(guard, path, &script, findings)).unwrap_or_else(|| guard.review(&script)))
}

/// Whether a tool that opens a transaction for each file opens none for this one. `wrapped` is its review within one.
fn is_run_bare(guard: &Guard, path: &Path, script: &str, wrapped: &[ReviewFinding]) -> bool {
    // The marks of goose, dbmate and sqlx.
    let is_a_mark = |line: &str| {
        line.starts_with("--")
            && ["+goose NO TRANSACTION", "transaction:false", "-- no-transaction"]
                .iter()
                .any(|mark| line.contains(mark))
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let unwrappable = wrapped.iter().filter(|found| found.rule == Rule::NeedsNoTransaction).count();
    let is_flyway = name.starts_with(['V', 'U', 'R', 'B']) && name.contains("__");
    // Prisma sends a file as one query, which PostgreSQL wraps only if it has several statements.
    let is_prisma = name == "migration.sql";
    script.lines().any(is_a_mark)
        || (is_flyway && unwrappable > 0 || is_prisma && unwrappable == 1) && guard.split(script).len() == unwrappable
}

fn guard(args: &ReviewArgs, shared: &Shared) -> Result<Guard> {
    let dialect: Option<Dialect> = args.dialect.as_deref().map(str::parse).transpose().map_err(Failure::usage)?;
    let names_mariadb = args.dialect.as_ref().is_some_and(|name| name.eq_ignore_ascii_case("mariadb"));
    let guard = match &args.url {
        Some(url) => inspect::inspect(&Target { url: Some(url.clone()) }, shared, "review", async |database| {
            database.guard().await
        })?,
        None if names_mariadb && args.catalog.is_none() => {
            let mut catalog = Catalog::new(Dialect::Mysql);
            catalog.server.version = "MariaDB".into();
            check::guard(dialect, None, shared)?.with_catalog(&catalog)
        }
        None => check::guard(dialect, args.catalog.as_deref(), shared)?,
    };
    match (guard.dialect(), dialect) {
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
    let is_routine = matches!(finding.rule, Rule::TableLock | Rule::OnlineChange) && finding.suggestion.is_none();
    if !is_routine {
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
