//! The `sandal-db` command as a library, so that the Python and Node packages can offer it too.
//!
//! ```
//! assert_eq!(sandal_cli::run(["sandal-db", "check", "DROP TABLE users"]), 1);
//! ```

mod args;
mod commands;
mod environment;
mod failure;
mod input;
mod model;
mod operation;
mod params;
mod person;
mod policy;
mod render;
mod secrets;
mod shell;
mod signals;
mod store;
mod target;
mod wait;

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches};

use crate::args::Cli;
use crate::failure::Exit;
use crate::render::screen;
use crate::secrets::Secrets;

/// Runs the command line, whose first item is the program's name, and returns the exit code.
///
/// It blocks, and starts an async runtime of its own, so call it from a thread that has none.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let cli = match parse(args.into_iter().map(Into::into).collect()) {
        Ok(cli) => cli,
        Err(error) => return explain(&error) as u8,
    };
    quieten_handled_panics();
    let outcome = catch_unwind(AssertUnwindSafe(|| commands::run(&cli))).unwrap_or(Ok(Exit::Failed));
    outcome.unwrap_or_else(|failure| {
        failure.report();
        failure.exit
    }) as u8
}

/// rusqlite panics on a column name that is not UTF-8. The adapter turns that into an error, which is all that is printed.
fn quieten_handled_panics() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !panic.location().is_some_and(|place| place.file().contains("rusqlite")) {
                report(panic);
            }
        }));
    });
}

fn parse(args: Vec<OsString>) -> Result<Cli, clap::Error> {
    let mut command = Cli::command();
    let matches = command.try_get_matches_from_mut(args)?;
    // The shell's options would otherwise be dropped in silence, `--no-rows` among them.
    let mut own = command.get_arguments().filter(|arg| !arg.is_global_set());
    let given =
        |id: &str| matches.ids().any(|known| known == id) && matches.value_source(id) == Some(ValueSource::CommandLine);
    if let (Some(name), Some(stray)) = (matches.subcommand_name(), own.find(|arg| given(arg.get_id().as_str()))) {
        let message = format!("`{stray}` before `{name}` belongs to the shell; put a command's own arguments after it");
        return Err(Cli::command().error(ErrorKind::ArgumentConflict, message));
    }
    Cli::from_arg_matches(&matches)
}

/// Prints help or the version, or else the mistake, which may quote a URL with its password.
fn explain(error: &clap::Error) -> Exit {
    if !error.use_stderr() {
        let _ = error.print();
        return Exit::Done;
    }
    screen::aside(screen::lines(&Secrets::default().mask(&error.render().to_string())));
    Exit::Usage
}
