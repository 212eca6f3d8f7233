//! Generated writes on generated schemas, with the engine as the oracle.
//!
//! `SANDAL_GENERATED_WRITES` sets how many run on each engine, and `SANDAL_GENERATED_SEED` the first schema.

mod schema;

use std::collections::{BTreeMap, BTreeSet};

use sandal_adapters::{Cause, ChangeAction, Database, ErrorCode, Preview, WriteRequest};

use self::schema::{Dice, Key, Schema};
use crate::support::*;

on!([Postgres, Mysql, Mariadb, Sqlite]: previews_pins_and_undo_agree_with_the_engine);

const WRITES_ON_A_SCHEMA: u64 = 25;

/// Each row by its table and tag. What triggers write is left out.
type Dump = BTreeMap<(usize, String), Vec<Option<String>>>;

fn dump(fresh: &Fresh, schema: &Schema) -> Dump {
    let rows = |table| fresh.rows(&format!("SELECT tag, t.* FROM t{table} t")).into_iter().map(move |row| (table, row));
    (0..schema.tables.len()).flat_map(rows).map(|(table, row)| ((table, row[0].clone().unwrap()), row)).collect()
}

fn difference<'a>(before: &'a Dump, after: &'a Dump) -> BTreeMap<&'a (usize, String), ChangeAction> {
    let action = |row| match (before.get(row), after.get(row)) {
        (None, _) => Some((row, ChangeAction::Insert)),
        (_, None) => Some((row, ChangeAction::Delete)),
        (old, new) => (old != new).then_some((row, ChangeAction::Update)),
    };
    before.keys().chain(after.keys()).filter_map(action).collect()
}

/// What statements do through the plain driver.
enum Plainly {
    Leave(Dump),
    Fail,
    /// The engine is no oracle for them.
    Vary,
}

fn plainly(fresh: &Fresh, schema: &Schema, statements: &[String]) -> Plainly {
    fresh.execute("BEGIN");
    let failed = statements.iter().position(|statement| fresh.try_execute(statement).is_err());
    let replaces = schema.engine == Engine::Mysql && statements.iter().any(|text| text.starts_with("REPLACE"));
    let outcome = match failed {
        // The next run's row gets another number, since this one's is not given back.
        Some(1) if statements[0].starts_with("INSERT") && !statements[0].contains(" (id, ") => Plainly::Vary,
        Some(_) => Plainly::Fail,
        // MySQL 9.6 can stop halfway through the cascade of a REPLACE.
        None if replaces && schema.orphan_reads().any(|read| !fresh.rows(&read).is_empty()) => Plainly::Vary,
        None => Plainly::Leave(dump(fresh, schema)),
    };
    fresh.execute("ROLLBACK");
    outcome
}

fn assert_predicts(preview: &Preview, before: &Dump, after: &Dump) {
    let mut expected = BTreeMap::new();
    for ((table, _), action) in difference(before, after) {
        *expected.entry((format!("t{table}"), action)).or_insert(0) += 1;
    }
    let mut predicted = BTreeMap::new();
    for change in preview.changes.iter().filter(|change| change.cause != Cause::Trigger) {
        *predicted.entry((change.table.clone(), change.action)).or_insert(0) += change.rows;
    }
    assert_eq!(predicted, expected, "{preview}");
}

/// Another session changes values, so that other rows match, and points rows at other parents.
fn interfere(fresh: &Fresh, schema: &Schema, dice: &mut Dice) {
    for (number, table) in schema.tables.iter().enumerate() {
        let id = 1 + dice.below(schema::ROWS);
        let change = match table.references.len() {
            references if references > 0 && dice.one_in(2) => {
                format!("r{} = {}", dice.below(references), 1 + dice.below(schema::ROWS))
            }
            _ => format!("v = {}", dice.below(10)),
        };
        let _ = fresh.try_execute(&format!("UPDATE t{number} SET {change} WHERE id = {id}"));
    }
}

/// Whether a REPLACE deletes some of the rows that it has just put in.
fn loses_own_rows(statement: &str, before: &Dump, after: &Dump) -> bool {
    let new_rows = after.keys().filter(|row| !before.contains_key(row)).count();
    statement.starts_with("REPLACE") && new_rows < statement.split("), (").count()
}

/// Says whether the write ran.
async fn check_write(fresh: &Fresh, db: &Database, schema: &Schema, statements: &[String], dice: &mut Dice) -> bool {
    let mut before = dump(fresh, schema);
    let expected = match plainly(fresh, schema, statements) {
        Plainly::Leave(after) => Some(after),
        Plainly::Fail => None,
        Plainly::Vary => return false,
    };
    let preview = match db.preview_write(statements.iter().map(String::as_str).collect::<WriteRequest>()).await {
        Ok(preview) => preview,
        Err(error) => {
            assert!(expected.is_none(), "the preview failed, and the write does not: {error}");
            return false;
        }
    };
    let approval = ana().phrase(preview.phrase().unwrap_or(""));
    let Some(expected) = expected else {
        let error = db.execute(preview, approval).await.map(|outcome| outcome.changes).unwrap_err();
        // An earlier step's trigger can make a later step unlike its preview before it fails.
        assert!(error.code() == ErrorCode::Database || (statements.len() > 1 && error.preview().is_some()), "{error}");
        assert_eq!(dump(fresh, schema), before);
        return false;
    };
    assert!(!preview.uncounted, "{preview}");
    // The tags make a replaced row look like two, and a later step's preview is only a bound.
    let is_exact = statements.len() == 1 && !statements[0].starts_with("REPLACE");
    if is_exact {
        assert_predicts(&preview, &before, &expected);
    }
    let approved: BTreeSet<_> = difference(&before, &expected).into_keys().cloned().collect();
    let has_keys = schema.tables.iter().all(|table| table.key != Key::None);
    let is_disturbed = is_exact && has_keys && dice.one_in(3);
    if is_disturbed {
        interfere(fresh, schema, dice);
        before = dump(fresh, schema);
    }
    let (shown, was_undoable) = (preview.to_string(), preview.undoable);
    assert!(was_undoable || !has_keys, "{shown}");
    let outcome = match db.execute(preview, approval.clone()).await {
        Ok(outcome) => outcome,
        Err(error) => {
            let must_be_measured = statements.len() > 1 || loses_own_rows(&statements[0], &before, &expected);
            assert!((is_disturbed || must_be_measured) && dump(fresh, schema) == before, "{error}\n{shown}");
            let Some(again) = error.preview().filter(|_| !is_disturbed) else { return false };
            let mut offered = db.execute(again.clone(), approval.clone()).await;
            // Each step can be measured only once those before it are approved.
            if let Some(again) = offered.as_ref().err().and_then(|error| error.preview()) {
                offered = db.execute(again.clone(), approval).await;
            }
            offered.unwrap()
        }
    };
    let after = dump(fresh, schema);
    let changed = difference(&before, &after);
    // An upsert inserts the row that it spells out if another writer has taken away the one that it was to update.
    let is_proposed = |action| is_disturbed && statements[0].starts_with("INSERT") && action == ChangeAction::Insert;
    let is_approved = changed.iter().all(|(row, action)| approved.contains(*row) || is_proposed(*action));
    assert!(is_approved, "{changed:?} is outside the approval\n{shown}");
    assert!(is_disturbed || changed == difference(&before, &expected), "{changed:?}\n{shown}");
    assert!(outcome.undoable || !was_undoable || statements.len() > 1, "{shown}");
    let mut last = outcome;
    for wanted in [&before, &after, &before].into_iter().take(if dice.one_in(3) { 3 } else { 1 }) {
        if !last.undoable {
            break;
        }
        last = db.execute(db.undo(&last.id).await.unwrap(), ana()).await.unwrap();
        assert!(last.undoable);
        let found = dump(fresh, schema);
        assert!(found == *wanted, "an undo left {:?}\n{shown}", difference(wanted, &found));
    }
    true
}

/// Prints what was running if the test fails.
struct Trail(Vec<String>);

impl Drop for Trail {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{};", self.0.join(";\n"));
        }
    }
}

async fn previews_pins_and_undo_agree_with_the_engine(engine: Engine) {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse::<u64>().unwrap());
    let (first, writes) = (number("SANDAL_GENERATED_SEED", 0), number("SANDAL_GENERATED_WRITES", 100));
    let mut ran = 0;
    for seed in first..first + writes.div_ceil(WRITES_ON_A_SCHEMA) {
        let (fresh, dice) = (Fresh::empty(engine), &mut Dice(seed));
        let mut schema = Schema::generate(engine, dice);
        let mut trail = Trail([vec![format!("-- seed {seed}")], schema.script.clone()].concat());
        schema.script.iter().for_each(|statement| fresh.execute(statement));
        let db = writable(&fresh).await;
        for _ in 0..WRITES_ON_A_SCHEMA {
            let statements: Vec<_> = (0..if dice.one_in(6) { 2 } else { 1 }).map(|_| schema.write(dice)).collect();
            trail.0.truncate(schema.script.len() + 1);
            trail.0.extend(statements.clone());
            ran += u64::from(Box::pin(check_write(&fresh, &db, &schema, &statements, dice)).await);
        }
        db.close().await;
    }
    assert!(ran > writes / 2, "only {ran} writes ran");
}
