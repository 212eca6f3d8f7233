//! Binds `{"$param": n}`. A value is always a literal: never an operator, a field's path or a pattern.

use bson::{Bson, Document};

use super::{
    MAX_DEPTH, Walker,
    lexer::{Kind, tokens},
    values::whole,
};
use crate::{Finding, Rule, finding::Stop};

const KEY: &str = "$param";

pub(super) fn is_placeholder(value: &Bson) -> bool {
    value.as_document().is_some_and(|document| document.len() == 1 && document.contains_key(KEY))
}

pub(super) fn position(value: &Bson) -> Option<usize> {
    value.as_document().filter(|document| document.len() == 1)?.get(KEY).and_then(whole)?.try_into().ok()
}

fn children(value: &Bson) -> impl Iterator<Item = &Bson> {
    value.as_array().into_iter().flatten().chain(value.as_document().into_iter().flat_map(Document::values))
}

/// The highest position among the placeholders in a document.
pub(super) fn highest(document: &Document) -> Option<usize> {
    fn within(value: &Bson) -> Option<usize> {
        position(value).or_else(|| children(value).filter_map(within).max())
    }
    document.values().filter_map(within).max()
}

/// Binds the values that mean the same wherever they stand. The walk, which knows each position, binds the others.
pub(super) fn bind_inert(command: &mut Document, params: &[Bson]) -> Result<(), Stop> {
    if let Some(position) = params.iter().position(|value| !is_sound(value, 0)) {
        let message = format!(
            "parameter {position} is nested too deeply, or has a key that the guard would read as a type or a parameter"
        );
        return Err(Finding::new(Rule::BadParameter, &message, None).into());
    }
    command.iter_mut().try_for_each(|(_, value)| bind_within(value, params))
}

fn bind_within(value: &mut Bson, params: &[Bson]) -> Result<(), Stop> {
    if is_placeholder(value) {
        let message = || format!("`$param` takes the position, from 0, of one of the {} parameters", params.len());
        let literal = position(value).and_then(|position| params.get(position));
        let literal = literal.ok_or_else(|| Finding::new(Rule::BadParameter, &message(), None))?;
        if is_inert(literal) {
            *value = literal.clone();
        }
        return Ok(());
    }
    match value {
        Bson::Array(items) => items.iter_mut().try_for_each(|item| bind_within(item, params)),
        Bson::Document(fields) => fields.iter_mut().try_for_each(|(_, value)| bind_within(value, params)),
        _ => Ok(()),
    }
}

fn is_sound(value: &Bson, depth: usize) -> bool {
    let is_special = |key: &String| key == KEY || key.contains('\0') || super::constructors::is_type_key(key);
    depth < MAX_DEPTH / 2
        && !value.as_document().is_some_and(|document| document.keys().any(is_special))
        && children(value).all(|child| is_sound(child, depth + 1))
}

/// A document is not: it could stand for a filter, or for several projected fields.
fn is_inert(value: &Bson) -> bool {
    match value {
        Bson::String(text) | Bson::Symbol(text) => !text.starts_with('$'),
        Bson::Document(_) | Bson::RegularExpression(_) => false,
        _ => children(value).all(is_inert),
    }
}

impl<'w> Walker<'w, '_> {
    /// The value that a placeholder stands for, if this is one and values were given.
    pub fn parameter(&self, value: &Bson) -> Option<&'w Bson> {
        self.params?.get(position(value)?)
    }

    /// Replaces a placeholder with its value, as `quote` makes it a literal here.
    pub fn bind(&self, value: &mut Bson, quote: impl FnOnce(Bson) -> Bson) {
        if let Some(literal) = self.parameter(value) {
            *value = quote(literal.clone());
        }
    }

    /// A position where everything is a literal already.
    pub fn data(&self, value: &mut Bson) {
        match value {
            _ if self.params.is_none() => {}
            _ if is_placeholder(value) => self.bind(value, |literal| literal),
            Bson::Array(items) => items.iter_mut().for_each(|item| self.data(item)),
            Bson::Document(fields) => fields.iter_mut().for_each(|(_, value)| self.data(value)),
            _ => {}
        }
    }
}

/// Turns each `"$param": "name"` of a tool's statement into `"$param": n`.
pub(crate) fn number_parameters(
    text: &str,
    mut number: impl FnMut(&str) -> Result<usize, String>,
) -> Result<String, String> {
    let (mut numbered, mut copied) = (String::new(), 0);
    for window in tokens(text).collect::<Vec<_>>().windows(3) {
        if let [key, colon, name] = window
            && key.content() == KEY
            && colon.kind == Kind::Symbol(b':')
        {
            numbered.extend(text.get(copied..name.span.start));
            numbered += &number(name.content())?.to_string();
            copied = name.span.end;
        }
    }
    numbered.extend(text.get(copied..));
    Ok(numbered)
}
