//! Writes the hosts' types from the Rust types that cross the bridge, and fails when a committed copy has fallen behind.
//!
//! `SANDAL_BLESS=1 cargo test --workspace --lib types` writes them again.

mod model;
mod python;
mod typescript;

use std::path::Path;

use sandal_adapters::{AuditRecord, Column, Context, LedgerEntry, Policy, ReviewFinding, Verdict, Warning};
use schemars::generate::SchemaSettings;

use self::model::{Definition, Definitions, Kind};
use crate::check::Piece;
use crate::reply::{ExplanationDetails, OutcomeDetails, PreviewDetails, SchemaDetails};
use crate::request::{DatabaseRequest, ToolRequest};

macro_rules! definitions {
    ($settings:expr, $renamed:expr; $($root:ty),*) => {{
        let mut generator = $settings.into_generator();
        $(generator.subschema_for::<$root>();)*
        Definitions::new(&generator.take_definitions(true), $renamed)
    }};
}

/// What a host's user writes.
fn inputs() -> Definitions {
    let mut inputs = definitions!(SchemaSettings::default().for_deserialize(), &[("Argument", "ToolArgument"), ("Mask", "MaskRule"), ("Tool", "DomainTool")]; Policy, Context);
    // A schema leaves serde's aliases out.
    if let Some(Definition { kind: Kind::Union(styles), .. }) = inputs.0.get_mut("Placeholders") {
        styles.push(Kind::Word("format".into()));
    }
    inputs
}

/// What a host's own code writes.
fn requests() -> Definitions {
    definitions!(SchemaSettings::default().for_deserialize(), &[]; DatabaseRequest, ToolRequest)
}

/// What a host's user reads, under its own language's spelling of the keys.
fn outputs() -> Definitions {
    definitions!(
        SchemaSettings::default().for_serialize(), &[("Warning", "ServerWarning")];
        Column, Warning, Piece, ExplanationDetails, PreviewDetails, OutcomeDetails, SchemaDetails, LedgerEntry
    )
}

/// What a host's user reads with the keys that every interface shares.
fn shared() -> Definitions {
    definitions!(SchemaSettings::default().for_serialize(), &[("Verdict", "VerdictJson")]; Verdict, AuditRecord, ReviewFinding)
}

fn assert_current(file: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file);
    if std::env::var_os("SANDAL_BLESS").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    let is_current = std::fs::read_to_string(&path).unwrap().lines().eq(text.lines());
    assert!(is_current, "{file} is out of date; run `SANDAL_BLESS=1 cargo test --workspace --lib types`");
}

#[test]
fn the_typescript_types_are_current() {
    assert_current("bindings-node/ts/generated.ts", &typescript::module(&inputs(), &outputs(), &shared(), &requests()));
}

#[test]
fn the_python_types_are_current() {
    assert_current("bindings-python/python/sandal_db/_generated.py", &python::module(&inputs(), &outputs(), &shared()));
}
