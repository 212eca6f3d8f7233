//! Binding alone, apart from any decision: each fixture pairs a query with its resolved form.

use super::{Guard, definitions::Definitions, stages::analyse};
use crate::{
    Catalog, Dialect, Policy,
    bind::{Bound, Problem},
    text::{self, Tokens},
};

fn resolved_form(bound: &Bound<'_>, tokens: &Tokens<'_>, query: &str) -> String {
    let mut words = Vec::new();
    for reference in &bound.references {
        let span = tokens.span(reference.name.run.clone());
        let meaning = reference.origin.map(|origin| format!("{}.{}", origin.table.name().name, origin.column.name));
        words.push(format!("{}={}", query.get(span.start..span.end).unwrap(), meaning.as_deref().unwrap_or("?")));
    }
    let outputs = bound.results.iter().flat_map(|(_, result)| result.outputs);
    words.push(format!("-> {}", outputs.map(|output| output.name.unwrap_or("?")).collect::<Vec<_>>().join(", ")));
    words.extend(bound.problems.iter().map(|problem| match problem {
        Problem::UnknownTable(_) => "! unknown table".to_owned(),
        Problem::UnknownColumn(..) => "! unknown column".to_owned(),
        Problem::AmbiguousColumn(..) => "! ambiguous column".to_owned(),
        Problem::UnknownLabel(..) => "! unknown label".to_owned(),
    }));
    words.join(" ")
}

fn resolve(dialect: Dialect, query: &str) -> String {
    let catalog = Catalog::from_json(include_str!("../../../tests/cases/catalog.json"), Dialect::Postgres).unwrap();
    let guard = Guard::new(dialect, Policy::default()).with_catalog(&Catalog { dialect, ..catalog });
    let definitions = Definitions::new(&guard.rules, &guard.caller, &guard.protections);
    let tokens = text::read(query, guard.rules.syntax).unwrap();
    analyse(&tokens, false, &definitions, |subject| Ok(resolved_form(subject.bound, &tokens, query))).unwrap()
}

#[test]
fn queries_resolve_as_their_fixtures_say() {
    for fixture in include_str!("../bind/fixtures.txt").split("\n\n").skip(1) {
        let (query, forms) = fixture.split_once('\n').unwrap();
        for line in forms.lines() {
            let (dialects, form) = line.split_once(": ").unwrap_or(("postgres,mysql,sqlite", line));
            for dialect in dialects.split(',') {
                assert_eq!(resolve(dialect.parse().unwrap(), query), form, "{dialect}: {query}");
            }
        }
    }
}
