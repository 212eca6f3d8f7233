//! The core's verdicts, held against the labels of the cases and against what real engines do.

/// One test for each of several dialects or engines, in a module named for the check.
macro_rules! for_each {
    ($check:ident: $($name:ident = $argument:expr),+ $(,)?) => {
        mod $check {
            #[allow(unused_imports, reason = "the arguments may name nothing from the module")]
            use super::*;
            $(#[test] fn $name() { super::$check($argument) })+
        }
    };
}

mod counts;
mod ddl_review;
mod migrations;
mod oracle;
mod recorded;
mod replay;
mod rewrites;
mod servers;
mod verdicts;

use sandal_core::{Guard, Inputs, Policy, Verdict};
use sandal_tests::{Case, Engine, cases, listed_cases};

fn guard(dialect: &str, policy: &str) -> Guard {
    Guard::new(dialect.parse().unwrap(), Policy::from_toml(policy).unwrap())
}

const READ_WRITE: &str = "mode = 'read-write'";

fn check(guard: &Guard, query: &str) -> Verdict {
    guard.check_with(query, Inputs { now: Some(std::time::SystemTime::now()), params: None })
}

/// Every case of a dialect that has a tier.
fn tiered_cases(dialect: &str) -> impl Iterator<Item = Case> {
    cases(dialect).into_iter().chain(listed_cases(dialect)).filter(|case| !case.tier.is_empty())
}

/// Whether a case was written for this very engine, so that the engine must accept it. Its kin may lack the syntax.
fn is_native(case: &Case, engine: Engine) -> bool {
    if case.mariadb { engine == Engine::Mariadb } else { engine.name() == engine.dialect() }
}

/// What is wrong with one case.
type Fault = String;

fn same<T: PartialEq + std::fmt::Debug>(what: &str, expected: T, actual: T) -> Result<(), Fault> {
    if expected == actual { Ok(()) } else { Err(format!("{what}: expected {expected:?}, got {actual:?}")) }
}

/// Judges every case, and fails with all the faults at once. `judge` says whether the case applied; most must.
fn all_hold(cases: impl IntoIterator<Item = Case>, mut judge: impl FnMut(&Case) -> Result<bool, Fault>) {
    let (mut applied, mut passed_over, mut faults) = (0, 0, Vec::new());
    for case in cases {
        match judge(&case) {
            Ok(true) => applied += 1,
            Ok(false) => passed_over += 1,
            Err(fault) => faults.push(format!("{}: {}\n    {fault}", case.id, case.query)),
        }
    }
    assert!(faults.is_empty(), "{} cases fail:\n{}", faults.len(), faults.join("\n"));
    assert!(applied > 2 * passed_over, "only {applied} cases applied, and {passed_over} did not");
}
