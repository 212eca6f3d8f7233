//! The manual and the command agree: each names every command and option that the other has.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::support::Home;
use crate::support::shop::sqlite;

const PAGES: [&str; 5] = ["cli.md", "shell.md", "mcp.md", "domain-tools.md", "server.md"];

fn manual() -> String {
    PAGES
        .map(|page| fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(page)).unwrap())
        .concat()
}

/// The words that start with `prefix` and a letter.
fn words(text: &str, prefix: &str) -> BTreeSet<String> {
    let words =
        text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.').map(|word| word.trim_end_matches('.'));
    let is_one = |word: &&str| word.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_lowercase));
    words.filter(is_one).map(str::to_owned).collect()
}

/// The help of a command and of all below it, each after its name.
fn helps(home: &Home, command: &[&str]) -> Vec<(String, String)> {
    let help = home.run(&[command, &["--help"]].concat()).exits(0).out;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let mut all: Vec<_> = names.flat_map(|name| helps(home, &[command, &[name]].concat())).collect();
    all.push((command.join(" "), help));
    all
}

#[test]
fn the_manual_has_every_command_and_option_and_no_other() {
    let (manual, helps) = (manual(), helps(&Home::new(), &[]));
    for (command, _) in &helps {
        assert!(manual.contains(&format!("`{command}")), "the manual lacks `{command}`");
    }
    let offered: BTreeSet<_> = helps.iter().flat_map(|(_, help)| words(help, "--")).collect();
    let differences: Vec<_> = offered.symmetric_difference(&words(&manual, "--")).cloned().collect();
    assert!(helps.len() > 10 && differences.is_empty(), "only the manual or only the help has {differences:?}");
}

#[test]
fn the_shell_takes_every_dot_command_of_its_manual_and_help() {
    let (home, database, manual) = (Home::new(), sqlite(), manual());
    let table = manual.lines().filter(|line| line.starts_with("| `.") || line.starts_with("| `exit"));
    let documented = words(&table.collect::<String>(), ".");
    assert_eq!(documented, words(&home.pipe(&[database.url()], ".help").out, "."));
    for command in documented {
        home.pipe(&[database.url()], &command).never_says("unknown command");
    }
    home.pipe(&[database.url()], ".nope").exits(2).says("unknown command");
}
