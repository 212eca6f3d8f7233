//! `Guard::check` beside the parsers that it stands on.
//!
//! `CORPORA` names a folder of `DIALECT-reads.jsonl` files; without it the project's own cases serve. Criterion gives
//! the mean over a corpus. The table after it gives the median query, with the sides taking turns on each query.

#![allow(missing_docs, clippy::unwrap_used, clippy::indexing_slicing, reason = "a benchmark stops at its first fault")]

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use criterion::Criterion;
use sandal_core::{Catalog, Decision, Dialect, Guard, Inputs, Policy, Tier, bson::Bson};
use sqlparser::{
    dialect::{MySqlDialect, PostgreSqlDialect, SQLiteDialect},
    parser::Parser,
};

const ACCESS_RULES: &str = "[access]\ndeny_tables = [\"api_keys\"]\ndeny_columns = [\"users.password_hash\"]";

/// Handles the query at a position.
type Side = (&'static str, Box<dyn Fn(usize) + Sync>);

struct Comparison {
    name: String,
    queries: usize,
    /// Ours comes first.
    sides: Vec<Side>,
}

fn queries_in(path: &str) -> Vec<String> {
    let query = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["query"].as_str().unwrap().to_owned();
    std::fs::read_to_string(path).unwrap().lines().map(query).collect()
}

fn own_cases(dialect: Dialect, keep: impl Fn(&sandal_core::Verdict) -> bool) -> Vec<String> {
    let guard = Guard::new(dialect, Policy::read_write());
    let cases = queries_in(&format!("{}/../tests/cases/{dialect}.jsonl", env!("CARGO_MANIFEST_DIR")));
    cases.into_iter().filter(|query| keep(&guard.check(query))).collect()
}

fn reads(dialect: Dialect) -> Vec<String> {
    match std::env::var("CORPORA") {
        Ok(folder) if !folder.is_empty() => queries_in(&format!("{folder}/{dialect}-reads.jsonl")),
        _ => own_cases(dialect, |verdict| verdict.tier == Tier::Read),
    }
}

fn side<T>(name: &'static str, texts: &[String], work: impl Fn(&str) -> T + Sync + 'static) -> Side {
    let texts = texts.to_vec();
    (name, Box::new(move |position| drop(black_box(work(black_box(&texts[position]))))))
}

fn sqlparser(dialect: Dialect, query: &str) -> bool {
    match dialect {
        Dialect::Postgres => Parser::parse_sql(&PostgreSqlDialect {}, query).is_ok(),
        Dialect::Mysql => Parser::parse_sql(&MySqlDialect {}, query).is_ok(),
        _ => Parser::parse_sql(&SQLiteDialect {}, query).is_ok(),
    }
}

fn compare(name: &str, dialect: Dialect, policy: Policy, mut queries: Vec<String>) -> Comparison {
    let guard = Guard::new(dialect, policy);
    let inputs = Inputs { now: Some(std::time::SystemTime::now()), params: None };
    let mut sides = Vec::new();
    if dialect == Dialect::Mongodb {
        // The peer gets the plain JSON of the command that the shell text stands for.
        queries.retain(|query| guard.check_with(query, inputs).decision != Decision::Block);
        let command = |query: &String| guard.check_with(query, inputs).plan().commands[0].clone();
        let json: Vec<_> =
            queries.iter().map(|query| Bson::from(command(query)).into_relaxed_extjson().to_string()).collect();
        sides.push(side("serde_json", &json, |text| serde_json::from_str::<serde_json::Value>(text).unwrap()));
    } else {
        // A parser that gives up early would look faster than it is.
        queries.retain(|query| sqlparser(dialect, query));
        sides.push(side("sqlparser", &queries, move |query| sqlparser(dialect, query)));
    }
    if dialect == Dialect::Postgres {
        sides.push(side("pg_query::parse", &queries, |query| pg_query::parse(query, 0).is_ok()));
        sides.push(side("bare grammar", &queries, |query| pg_query::split_with_parser(query).is_ok()));
    }
    sides.insert(0, side("check", &queries, move |query| guard.check_with(query, inputs)));
    Comparison { name: format!("{dialect} {name}"), queries: queries.len(), sides }
}

/// Reads of the table that a rule governs, each parsed and bound, and with `tables` read.
fn bound_reads() -> Comparison {
    let catalog = Catalog::from_json(include_str!("../../tests/cases/catalog.json"), Dialect::Postgres).unwrap();
    let guard = Guard::new(Dialect::Postgres, Policy::from_toml(ACCESS_RULES).unwrap()).connected(&catalog);
    let queries = own_cases(Dialect::Postgres, |verdict| {
        verdict.tier == Tier::Read && verdict.tables().iter().any(|table| table == "users")
    });
    let sides = vec![
        side("check", &queries, move |query| guard.check_without_screen(query).tables().len()),
        side("pg_query::parse", &queries, |query| pg_query::parse(query, 0).is_ok()),
    ];
    Comparison { name: "postgres bound reads".to_owned(), queries: queries.len(), sides }
}

fn long_reads() -> Vec<String> {
    let repeat =
        |count: usize, item: fn(usize) -> String, between: &str| (0..count).map(item).collect::<Vec<_>>().join(between);
    vec![
        format!("SELECT id FROM users WHERE id IN ({})", repeat(5000, |n| n.to_string(), ", ")),
        format!("SELECT {} FROM users", repeat(1000, |n| format!("lower(c{n}) AS a{n}"), ", ")),
        format!("SELECT id FROM users WHERE {}", repeat(1000, |n| format!("(a = {n} AND b = 'x')"), " OR ")),
    ]
}

fn comparisons() -> Vec<Comparison> {
    let mut all = Vec::new();
    for dialect in Dialect::ALL {
        all.push(compare("reads", dialect, Policy::default(), reads(dialect)));
        all.push(compare("reads, access rules", dialect, Policy::from_toml(ACCESS_RULES).unwrap(), reads(dialect)));
        all.push(compare(
            "counted writes",
            dialect,
            Policy::read_write(),
            own_cases(dialect, |verdict| !verdict.dry_run.is_empty()),
        ));
        if dialect != Dialect::Mongodb {
            all.push(compare(
                "DDL",
                dialect,
                Policy::read_write(),
                own_cases(dialect, |verdict| verdict.plan().is_ddl),
            ));
            all.push(compare("long reads", dialect, Policy::default(), long_reads()));
        }
    }
    all.push(bound_reads());
    all
}

/// Each side's time for its median query. A query's time is its best of several turns, which noise cannot lower.
fn medians(comparison: &Comparison, turns: usize) -> Vec<Duration> {
    const REPEATS: u32 = 4;
    let mut best = vec![vec![Duration::MAX; comparison.queries]; comparison.sides.len()];
    for position in (0..turns).flat_map(|_| 0..comparison.queries) {
        for ((_, work), times) in comparison.sides.iter().zip(&mut best) {
            let start = Instant::now();
            (0..REPEATS).for_each(|_| work(position));
            times[position] = times[position].min(start.elapsed() / REPEATS);
        }
    }
    best.iter_mut().map(|times| *times.select_nth_unstable(comparison.queries / 2).1).collect()
}

/// How many times more checks two threads do than one, sharing a guard.
fn speedup_on_two_threads(comparison: &Comparison, turns: usize) -> f64 {
    let pass = || (0..turns * 5).flat_map(|_| 0..comparison.queries).for_each(&comparison.sides[0].1);
    let time = |threads: usize| {
        let start = Instant::now();
        std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(pass))));
        start.elapsed().as_secs_f64()
    };
    2.0 * time(1) / time(2)
}

fn main() {
    let all = comparisons();
    let is_short = std::env::args().any(|argument| argument == "--test") || cfg!(debug_assertions);
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    for comparison in all.iter().filter(|comparison| !is_short && comparison.name.split(' ').skip(1).eq(["reads"])) {
        let mut group = criterion.benchmark_group(&comparison.name);
        for (name, work) in &comparison.sides {
            let mut positions = (0..comparison.queries).cycle();
            group.bench_function(*name, |bencher| bencher.iter(|| work(positions.next().unwrap())));
        }
    }
    let turns = if is_short { 1 } else { 9 };
    println!("\nThe median query, and how many times as long as `check` each peer takes:");
    for comparison in &all {
        let times = medians(comparison, turns);
        print!("{:<30} {:>4} queries", comparison.name, comparison.queries);
        for ((name, _), time) in comparison.sides.iter().zip(&times) {
            print!("  {name} {:.1} µs", time.as_secs_f64() * 1e6);
            if *name != "check" {
                print!(" ({:.2}x)", time.div_duration_f64(times[0]));
            }
        }
        println!();
    }
    println!("{}: two threads do {:.2} times the work of one", all[0].name, speedup_on_two_threads(&all[0], turns));
}
