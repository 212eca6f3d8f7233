//! The shape of the source: what is exported, and which way imports point.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

fn source_of(package: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(package).join("src")
}

/// A file, or every file of a folder, without comments and unit tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        let files = path.read_dir().unwrap().map(|entry| entry.unwrap().path());
        return files.filter(|file| !file.ends_with("tests.rs")).map(|file| code(&file)).collect();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [line, "\n"]).collect()
}

/// The paths of the `use` tree that `text` starts with: `{a::{b, c}, d}` gives `a::b`, `a::c` and `d`.
fn paths(text: &mut &str) -> Vec<Vec<String>> {
    *text = text.trim_start();
    if let Some(rest) = text.strip_prefix('{') {
        let mut all = Vec::new();
        *text = rest;
        while !text.trim_start().starts_with('}') {
            all.extend(paths(text));
            *text = text.trim_start_matches(|c| c != ',' && c != '}').trim_start_matches(',');
        }
        *text = text.trim_start().strip_prefix('}').unwrap();
        return all;
    }
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && !"_*".contains(c)).unwrap());
    *text = rest.strip_prefix("::").unwrap_or(rest);
    let tails = if rest.starts_with("::") { paths(text) } else { vec![Vec::new()] };
    tails.into_iter().map(|tail| [vec![name.to_owned()], tail].concat()).collect()
}

fn paths_after(code: &str, start: &str) -> Vec<Vec<String>> {
    code.split(start).skip(1).flat_map(|mut rest| paths(&mut rest)).collect()
}

/// For each top-level module, the others that it names, directly or by a name that the crate's root exports.
fn imports(source: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let files = source.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let modules = files.map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), code(&path)));
    let mut modules: BTreeMap<_, _> = modules.collect();
    let exported = paths_after(&modules.remove("lib").unwrap(), "use crate::");
    let home = |name: &String| match modules.contains_key(name) {
        true => Some(name.clone()),
        false => exported.iter().find(|path| path.last() == Some(name)).map(|path| path[0].clone()),
    };
    let of = |(module, code): (&String, &String)| {
        let named = paths_after(code, "crate::").into_iter().filter_map(|path| home(&path[0]));
        (module.clone(), named.filter(|other| other != module).collect())
    };
    modules.iter().map(of).collect()
}

fn assert_no_circle(package: &str) {
    let mut rest = imports(&source_of(package));
    assert!(rest.values().filter(|named| !named.is_empty()).count() > 5, "the imports were not found: {rest:?}");
    // Whatever imports nothing, or is imported by nothing, is in no circle.
    let is_outside = |rest: &BTreeMap<String, BTreeSet<String>>, module: &String| {
        rest[module].is_empty() || !rest.values().any(|named| named.contains(module))
    };
    while let Some(module) = rest.keys().find(|module| is_outside(&rest, module)).cloned() {
        rest.remove(&module);
        rest.values_mut().for_each(|named| named.retain(|other| *other != module));
    }
    assert!(rest.is_empty(), "these modules of `{package}` import each other in a circle: {rest:#?}");
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    assert_no_circle("core");
    assert_no_circle("adapters");
}

/// Every exported name is a promise to users, so a change to them is made twice.
#[test]
fn the_exports_are_those_that_are_listed() {
    let exported = paths_after(&code(&source_of("adapters").join("lib.rs")), "pub use ");
    let name = |path: &Vec<String>| path.iter().rfind(|part| *part != "self").unwrap().clone();
    let exported: BTreeSet<_> = exported.iter().map(name).collect();
    let listed: BTreeSet<_> = include_str!("exports.txt").split_whitespace().map(str::to_owned).collect();
    assert!(!exported.contains("*"), "a glob exports whatever comes to be added");
    let differences: Vec<_> = exported.symmetric_difference(&listed).collect();
    assert!(differences.is_empty(), "`lib.rs` and `exports.txt` differ in {differences:?}");
}
