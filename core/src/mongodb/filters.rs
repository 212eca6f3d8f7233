//! Walks filters. Each position has its own grammar, so that data which is merely named like an operator stays data.

use bson::{Bson, Document};

use super::{
    Walker,
    fields::{Fields, Governed},
    malformed,
};
use crate::{Finding, Rule, finding::Stop};

/// Operators on one field whose operand is only data.
const COMPARISONS: &[&str] = &[
    "$eq",
    "$ne",
    "$gt",
    "$gte",
    "$lt",
    "$lte",
    "$in",
    "$nin",
    "$exists",
    "$type",
    "$regex",
    "$options",
    "$size",
    "$mod",
    "$bitsAllClear",
    "$bitsAllSet",
    "$bitsAnyClear",
    "$bitsAnySet",
    "$geoWithin",
    "$geoIntersects",
    "$near",
    "$nearSphere",
    "$maxDistance",
    "$minDistance",
    "$within",
];

/// Whether a field's condition is a document of operators, rather than a value to equal.
pub(super) fn is_operators(document: &Document) -> bool {
    document
        .keys()
        .next()
        .is_some_and(|key| key.starts_with('$') && !matches!(key.as_str(), "$ref" | "$id" | "$db" | "$param"))
}

/// Whether any of these keys stands in a document, at any depth.
pub(super) fn has_key(filter: &Document, keys: &[&str]) -> bool {
    let within = |value: &Bson| value.as_document().is_some_and(|inner| has_key(inner, keys));
    filter.iter().any(|(key, value)| {
        keys.contains(&key.as_str()) || within(value) || value.as_array().is_some_and(|items| items.iter().any(within))
    })
}

/// `$match` refuses a search by distance.
pub(super) fn searches_by_distance(filter: &Document) -> bool {
    has_key(filter, &["$near", "$nearSphere"])
}

impl Walker<'_, '_> {
    pub fn filter(&mut self, filter: &mut Bson) -> Result<(), Stop> {
        self.trusting(|walker| walker.filter_on(&walker.fields.clone(), filter))
    }

    /// A filter on documents that hold `scope`.
    pub fn filter_on(&mut self, scope: &[Governed], filter: &mut Bson) -> Result<(), Stop> {
        let clauses = filter.as_document_mut().ok_or_else(|| malformed("a filter is a document"))?;
        clauses.iter_mut().try_for_each(|(key, value)| self.clause(scope, key, value))
    }

    fn clause(&mut self, scope: &[Governed], key: &str, value: &mut Bson) -> Result<(), Stop> {
        match key {
            _ if !key.starts_with('$') || matches!(key, "$ref" | "$id" | "$db") => {
                // Asking whether a field exists is no claim that it does.
                if !value.as_document().is_some_and(|operators| operators.contains_key("$exists")) {
                    self.check_name(key);
                }
                let subject = self.select(scope, key);
                return self.condition(&subject, value, key);
            }
            "$and" | "$or" | "$nor" => {
                let filters =
                    value.as_array_mut().ok_or_else(|| malformed(&format!("`{key}` takes an array of filters")))?;
                return filters.iter_mut().try_for_each(|filter| self.filter_on(scope, filter));
            }
            // Every document is true, whatever it holds.
            "$expr" if value.as_str() == Some("$$ROOT") => {}
            "$expr" => return self.expression(value),
            // These can test any field without naming it as a key.
            "$text" => self.reads_index(key, |index| index.keys.iter().any(|key| key.starts_with("text("))),
            "$jsonSchema" => self.computes_from(scope, key),
            "$comment" | "$sampleRate" | "$alwaysTrue" | "$alwaysFalse" => {}
            _ => self.unknown_operator(key),
        }
        self.data(value);
        Ok(())
    }

    /// What a filter asks of the value at `path`, which holds `subject`.
    pub fn condition(&mut self, subject: &[Governed], condition: &mut Bson, path: &str) -> Result<(), Stop> {
        if self.parameter(condition).is_some() {
            self.bind(condition, |literal| bson::bson!({ "$eq": literal }));
        }
        match condition {
            Bson::Document(operators) if is_operators(operators) => {
                operators.iter_mut().try_for_each(|(operator, operand)| self.operator(subject, operator, operand, path))
            }
            _ => self.operator(subject, "$eq", condition, path),
        }
    }

    fn operator(&mut self, subject: &[Governed], operator: &str, operand: &mut Bson, path: &str) -> Result<(), Stop> {
        match (operator, operand) {
            ("$not", operand) => self.condition(subject, operand, path)?,
            ("$elemMatch", operand) => self.element_filter(subject, operand, path)?,
            ("$all", Bson::Array(items)) => {
                for item in items {
                    if item.as_document().is_some_and(is_operators) {
                        self.condition(subject, item, path)?;
                    } else if self.parameter(item).is_none() {
                        self.operator(subject, "$eq", item, path)?;
                    }
                }
            }
            (_, operand) if COMPARISONS.contains(&operator) || operator == "$all" => {
                self.data(operand);
                self.compares(subject, operator, operand, path);
            }
            _ => self.unknown_operator(operator),
        }
        Ok(())
    }

    fn compares(&mut self, subject: &[Governed], operator: &str, operand: &Bson, path: &str) {
        if matches!(operator, "$eq" | "$ne" | "$in" | "$nin") {
            return self.looks_up(subject, operand, path);
        }
        // A test against a plain value tells nothing of the fields in a document.
        let is_plain = !matches!(operand, Bson::Document(_) | Bson::Array(_));
        let is_told = |field: &&Governed| match operator {
            "$exists" | "$type" => field.path.is_whole() && field.is_denied(),
            _ => field.path.is_whole() || !is_plain,
        };
        let told: Fields = subject.iter().filter(is_told).cloned().collect();
        self.computes_from(&told, path);
    }

    /// A test of an array's element: operators on it, or a filter on its fields.
    pub fn element_filter(&mut self, array: &[Governed], filter: &mut Bson, path: &str) -> Result<(), Stop> {
        let clauses = filter.as_document_mut().ok_or_else(|| malformed("`$elemMatch` takes a document"))?;
        // Even an empty test tells whether the value is an array.
        self.compares(array, "$type", &Bson::Null, path);
        let sample = self.sample.take();
        for (key, value) in clauses.iter_mut() {
            match key.as_str() {
                key if COMPARISONS.contains(&key) || matches!(key, "$not" | "$elemMatch" | "$all") => {
                    self.operator(array, key, value, path)?;
                }
                key => self.clause(array, key, value)?,
            }
        }
        self.sample = sample;
        Ok(())
    }

    fn unknown_operator(&mut self, name: &str) {
        let rule =
            self.report.rules.functions.known(name).and_then(|known| known.rule).unwrap_or(Rule::UnknownFunction);
        let finding = Finding::new(rule, name, self.span(name));
        self.add(match rule {
            Rule::UnknownFunction => {
                finding.hinting("check the spelling; in a filter, aggregation operators go inside `$expr`")
            }
            _ => finding,
        });
    }
}
