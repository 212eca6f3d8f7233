//! `sandal-db review`.

use crate::support::Home;

const SCRIPT: &str = "-- sandal: ignore drops-object\nDROP TABLE old;\n\nCREATE INDEX\n  ON users (name);\n";

#[test]
fn a_file_gives_the_same_findings_however_it_was_saved() {
    let home = Home::new();
    let review = |content: &str| {
        home.write("a.sql", content);
        home.run(&["review", "a.sql", "--json"]).exits(1).json()
    };
    let clean = review(SCRIPT);
    let errors: Vec<_> = clean.as_array().unwrap().iter().filter(|found| found["severity"] == "error").collect();
    assert_eq!((errors.len(), &errors[0]["line"], &errors[0]["file"]), (1, &4.into(), &"a.sql".into()));
    assert_eq!(review(&format!("\u{feff}{}", SCRIPT.replace('\n', "\r\n"))), clean);
}

#[test]
fn a_folder_is_annotated_for_github() {
    let home = Home::new().with("GITHUB_ACTIONS", "true");
    home.write("a,b.sql", SCRIPT);
    home.write("notes.txt", "not SQL");
    let output = home.run(&["review", "."]).exits(1).never_says("notes.txt");
    output
        .says("::error file=./a%2Cb.sql,line=4,title=index-not-concurrent::")
        .says("%0Ainstead: CREATE INDEX CONCURRENTLY ON users (name);");
}

#[test]
fn what_cannot_be_reviewed_is_a_usage_error() {
    let home = Home::new();
    home.run(&["review", "."]).exits(2).says("no `.sql` file");
    home.run(&["review", "missing.sql"]).exits(2).says("cannot read `missing.sql`");
    home.pipe(&["review", "-", "--dialect", "sqlite"], "").exits(2).says("not sqlite");
    home.pipe(&["review", "-", "--in-transaction"], "VACUUM users").exits(1).says("needs-no-transaction");
}

#[test]
fn a_file_that_its_tool_runs_outside_a_transaction_is_judged_so() {
    let (home, index) = (Home::new(), "CREATE INDEX CONCURRENTLY ON users (name);\n");
    for (name, script, code) in [
        ("V2__index.sql", index.repeat(2), 0),
        ("V3__mixed.sql", format!("{index}ALTER TABLE users ADD n int"), 1),
        ("migration.sql", index.to_owned(), 0),
        ("migration.sql", index.repeat(2), 1),
        ("2_index.sql", index.to_owned(), 1),
        ("2_index.sql", format!("-- +goose NO TRANSACTION\n{index}"), 0),
    ] {
        home.write(name, &script);
        home.run(&["review", name, "--in-transaction"]).exits(code);
    }
}

#[test]
fn mariadb_has_rules_of_its_own() {
    let review = |dialect| Home::new().pipe(&["review", "-", "--dialect", dialect], "CREATE INDEX i ON users (name)");
    review("mysql").exits(0).says("ALGORITHM=INPLACE LOCK=NONE");
    review("mariadb").exits(0).says("ALGORITHM=NOCOPY LOCK=NONE");
}

#[test]
fn many_files_are_reported_in_their_order() {
    let (home, names) = (Home::new(), (100..170).map(|number| format!("./{number}.sql")));
    names.clone().for_each(|name| home.write(&name, "DROP VIEW v"));
    let found = home.run(&["review", ".", "--json"]).exits(0).json();
    assert!(found.as_array().unwrap().iter().map(|found| found["file"].as_str().unwrap()).eq(names));
}
