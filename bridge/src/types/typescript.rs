//! `bindings-node/ts/generated.ts`.

use std::collections::BTreeSet;

use super::model::{Definitions, Field, Kind};

#[derive(Clone, Copy)]
struct Style {
    camel_case: bool,
    /// The user writes it, so its lists are read-only and what is unset is left out.
    is_input: bool,
}

pub fn module(inputs: &Definitions, outputs: &Definitions, shared: &Definitions, requests: &Definitions) -> String {
    let mut text = "// Generated from the Rust types by bridge/src/types. Do not edit.\n".to_owned();
    let mut written = BTreeSet::new();
    for (definitions, camel_case, is_input) in
        [(shared, false, false), (outputs, true, false), (inputs, true, true), (requests, false, false)]
    {
        let style = Style { camel_case, is_input };
        for (name, definition) in definitions.0.iter().filter(|(name, _)| written.insert(*name)) {
            text += &format!("\n{}", comment("", &definition.doc));
            text += &match &definition.kind {
                Kind::Record(fields) => {
                    let line = |field: &Field| format!("{}  {}\n", comment("  ", &field.doc), style.member(field));
                    format!("export interface {name} {{\n{}}}\n", fields.iter().map(line).collect::<String>())
                }
                kind => format!("export type {name} = {}\n", style.spell(kind, false)),
            };
        }
    }
    text
}

fn comment(indent: &str, doc: &str) -> String {
    if doc.is_empty() { String::new() } else { format!("{indent}/** {} */\n", doc.replace("*/", "*\\/")) }
}

impl Style {
    fn member(self, field: &Field) -> String {
        let name = if self.camel_case { camel_case(&field.name) } else { field.name.clone() };
        let mark = if field.is_required { "" } else { "?" };
        // An optional field with no value is left out, and is never null.
        format!("{name}{mark}: {}", self.spell(&field.kind, !field.is_required))
    }

    fn spell(self, kind: &Kind, without_null: bool) -> String {
        match kind {
            Kind::Any => "unknown".into(),
            Kind::Null => "null".into(),
            Kind::Bool => "boolean".into(),
            Kind::Integer | Kind::Number => "number".into(),
            Kind::Text => "string".into(),
            Kind::Word(word) => format!("'{word}'"),
            Kind::Named(name) => name.clone(),
            Kind::List(item) if self.is_input => format!("ReadonlyArray<{}>", self.spell(item, false)),
            Kind::List(item) => format!("Array<{}>", self.spell(item, false)),
            Kind::Map(value) => format!("Record<string, {}>", self.spell(value, false)),
            Kind::Record(fields) if fields.is_empty() => "Record<string, never>".into(),
            Kind::Record(fields) => {
                format!("{{ {} }}", fields.iter().map(|field| self.member(field)).collect::<Vec<_>>().join("; "))
            }
            Kind::Union(_) => {
                kind.choices(without_null).iter().map(|kind| self.spell(kind, false)).collect::<Vec<_>>().join(" | ")
            }
        }
    }
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or("").to_owned();
    words.fold(first, |done, word| {
        let (initial, rest) = word.split_at(1);
        done + &initial.to_uppercase() + rest
    })
}
