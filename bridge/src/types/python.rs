//! `bindings-python/python/sandal_db/_generated.py`.

use std::collections::BTreeSet;

use super::model::{Definition, Definitions, Field, Kind};

const HEAD: &str = r#"# Generated from the Rust types by bridge/src/types. Do not edit.
# ruff: noqa: E501
# fmt: off

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict
from uuid import UUID
"#;

/// These small records unpack and compare as tuples.
const TUPLES: [&str; 6] = ["Column", "Lock", "ScriptStatement", "ServerWarning", "Span", "TableRows"];

/// These reach the user as the dicts that `json` makes.
const DICTS: [&str; 1] = ["AuditRecord"];

/// The native class stands for this one.
const NATIVE: &str = "VerdictJson";

/// The inputs that take more types than JSON has, by the name of their field.
const WIDENED: [(&[&str], &str); 3] = [
    (&["timeout", "lock_timeout", "ddl_timeout", "preview_for", "undo_for", "per"], "str | timedelta"),
    (&["tenant"], "str | int | UUID"),
    (&["settings"], "Mapping[str, str | int | UUID]"),
];

pub fn module(inputs: &Definitions, outputs: &Definitions, shared: &Definitions) -> String {
    let mut written = BTreeSet::from([NATIVE]);
    let (mut classes, mut aliases) = (String::new(), Vec::new());
    for (definitions, is_input) in [(shared, false), (outputs, false), (inputs, true)] {
        for (name, definition) in definitions.0.iter().filter(|(name, _)| written.insert(name)) {
            match &definition.kind {
                Kind::Record(fields) => classes += &class(name, definition, fields, is_input),
                kind => aliases.push((name, spell(kind, is_input, false), docstring("", &definition.doc))),
            }
        }
    }
    // An alias is evaluated at once, so those that may name another come last.
    aliases.sort_by_key(|(_, kind, _)| !kind.starts_with("Literal"));
    let aliases: String =
        aliases.iter().map(|(name, kind, doc)| format!("{name}: TypeAlias = {kind}\n{doc}")).collect();
    format!("{HEAD}{classes}\n\n{aliases}")
}

fn class(name: &str, definition: &Definition, fields: &[Field], is_input: bool) -> String {
    let is_dict = is_input || DICTS.contains(&name);
    let head = match name {
        _ if is_input => format!("class {name}(TypedDict, total=False):"),
        _ if is_dict => format!("class {name}(TypedDict):"),
        _ if TUPLES.contains(&name) => format!("class {name}(NamedTuple):"),
        // `Outcome` extends it and `Rows`, which is not frozen.
        "OutcomeDetails" => format!("@dataclass\nclass {name}:"),
        _ => format!("@dataclass(frozen=True)\nclass {name}:"),
    };
    let line = |field: &Field| {
        let widened = WIDENED.iter().find(|(names, _)| is_input && names.contains(&field.name.as_str()));
        let kind = widened.map_or_else(|| spell(&field.kind, is_input, is_input), |(_, kind)| (*kind).to_owned());
        let default = match field.kind {
            _ if is_dict || field.is_required => "",
            Kind::Bool => " = field(default=False, kw_only=True)",
            Kind::List(_) => " = field(default_factory=list, kw_only=True)",
            _ => " = field(default=None, kw_only=True)",
        };
        format!("    {}: {kind}{default}\n{}", field.name, docstring("    ", &field.doc))
    };
    format!("\n\n{head}\n{}{}", docstring("    ", &definition.doc), fields.iter().map(line).collect::<String>())
}

fn docstring(indent: &str, doc: &str) -> String {
    let doc = doc.replace('\\', "\\\\").replace("\"\"\"", "\\\"\"\"");
    if doc.is_empty() { doc } else { format!("{indent}\"\"\"{doc}\"\"\"\n") }
}

fn spell(kind: &Kind, is_input: bool, without_null: bool) -> String {
    let inner = |kind| spell(kind, is_input, false);
    match kind {
        Kind::Any => "Any".into(),
        Kind::Null => "None".into(),
        Kind::Bool => "bool".into(),
        Kind::Integer => "int".into(),
        Kind::Number => "float".into(),
        Kind::Text => "str".into(),
        Kind::Word(word) => format!("Literal[\"{word}\"]"),
        Kind::Named(name) => name.clone(),
        Kind::List(item) => format!("{}[{}]", if is_input { "Collection" } else { "list" }, inner(item)),
        Kind::Map(value) => format!("{}[str, {}]", if is_input { "Mapping" } else { "dict" }, inner(value)),
        Kind::Record(_) => "Mapping[str, Any]".into(),
        Kind::Union(_) => {
            let choices: Vec<_> = kind.choices(without_null).into_iter().map(inner).collect();
            choices.join(" | ").replace("\"] | Literal[\"", "\", \"")
        }
    }
}
