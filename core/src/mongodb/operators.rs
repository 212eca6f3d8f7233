//! Walks filters and aggregation expressions. Each position has its own grammar, so that data which is merely named
//! like an operator stays data.

use bson::{Bson, Document};

use super::{Walker, malformed};
use crate::{Rule, finding::Stop, rules::functions::Call};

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

impl Walker<'_, '_> {
    pub fn filter(&mut self, filter: &mut Bson) -> Result<(), Stop> {
        let clauses = filter.as_document_mut().ok_or_else(|| malformed("a filter is a document"))?;
        clauses.iter_mut().try_for_each(|(key, value)| self.clause(key, value))
    }

    fn clause(&mut self, key: &str, value: &mut Bson) -> Result<(), Stop> {
        match key {
            _ if !key.starts_with('$') || matches!(key, "$ref" | "$id" | "$db") => {
                self.field(key);
                return self.condition(value);
            }
            "$and" | "$or" | "$nor" => {
                let filters =
                    value.as_array_mut().ok_or_else(|| malformed(&format!("`{key}` takes an array of filters")))?;
                return filters.iter_mut().try_for_each(|filter| self.filter(filter));
            }
            // Every document is true, whatever it holds.
            "$expr" if value.as_str() == Some("$$ROOT") => {}
            "$expr" => return self.expression(value),
            // These can test any field without naming it as a key.
            "$text" | "$jsonSchema" => self.whole_document(key),
            "$comment" | "$sampleRate" | "$alwaysTrue" | "$alwaysFalse" => {}
            _ => self.unknown_operator(key),
        }
        self.data(value);
        Ok(())
    }

    /// What a filter asks of one field.
    pub fn condition(&mut self, condition: &mut Bson) -> Result<(), Stop> {
        match condition {
            Bson::Document(operators) if is_operators(operators) => {
                operators.iter_mut().try_for_each(|(operator, operand)| self.operator(operator, operand))
            }
            _ => {
                self.bind(condition, |literal| bson::bson!({ "$eq": literal }));
                self.data(condition);
                Ok(())
            }
        }
    }

    fn operator(&mut self, operator: &str, operand: &mut Bson) -> Result<(), Stop> {
        match (operator, operand) {
            ("$not", operand) => self.condition(operand)?,
            ("$elemMatch", operand) => self.element_filter(operand)?,
            ("$all", Bson::Array(items)) => {
                for item in items {
                    if item.as_document().is_some_and(is_operators) {
                        self.condition(item)?
                    } else if self.parameter(item).is_none() {
                        self.data(item)
                    }
                }
            }
            (_, operand) if COMPARISONS.contains(&operator) || operator == "$all" => self.data(operand),
            _ => self.unknown_operator(operator),
        }
        Ok(())
    }

    /// A test of an array's element: operators on it, or a filter on its fields. The array's own path was checked.
    pub fn element_filter(&mut self, filter: &mut Bson) -> Result<(), Stop> {
        let clauses = filter.as_document_mut().ok_or_else(|| malformed("`$elemMatch` takes a document"))?;
        self.unhidden(|walker| {
            clauses.iter_mut().try_for_each(|(key, value)| match key.as_str() {
                key if COMPARISONS.contains(&key) || matches!(key, "$not" | "$elemMatch" | "$all") => {
                    walker.operator(key, value)
                }
                key => walker.clause(key, value),
            })
        })
    }

    fn unknown_operator(&mut self, name: &str) {
        let rule =
            self.report.rules.functions.known(name).and_then(|known| known.rule).unwrap_or(Rule::UnknownFunction);
        let finding = crate::Finding::new(rule, name, self.span(name));
        self.report.add(match rule {
            Rule::UnknownFunction => {
                finding.hinting("check the spelling; in a filter, aggregation operators go inside `$expr`")
            }
            _ => finding,
        });
    }

    pub fn expression(&mut self, expression: &mut Bson) -> Result<(), Stop> {
        match expression {
            Bson::String(text) => self.reference(text),
            Bson::Array(items) => return items.iter_mut().try_for_each(|item| self.expression(item)),
            Bson::Document(fields) if fields.keys().next().is_some_and(|key| key == "$param") && fields.len() == 1 => {
                self.bind(expression, |literal| bson::bson!({ "$literal": literal }));
            }
            Bson::Document(fields) => return fields.iter_mut().try_for_each(|(key, value)| self.member(key, value)),
            _ => {}
        }
        Ok(())
    }

    /// One key of a document within an expression.
    pub fn member(&mut self, key: &str, value: &mut Bson) -> Result<(), Stop> {
        match key {
            "$literal" | "$const" => {
                self.data(value);
                return Ok(());
            }
            "sortBy" => self.sort(value),
            "$meta" if value.as_str() != Some("textScore") => self.whole_document(key),
            // Without an input it reads the document, by a name that has no `$` in front.
            "$getField" if !value.as_document().is_some_and(|spec| spec.contains_key("input")) => {
                match value.as_document().map_or(Some(&*value), |spec| spec.get("field")) {
                    Some(Bson::String(name)) if !name.starts_with('$') => self.field(name),
                    _ => self.whole_document(key),
                }
            }
            _ if key.starts_with('$') && self.report.rules.functions.judge(Call::bare(key)).is_some() => {
                self.report.call(Call::bare(key), self.span(key));
                return Ok(());
            }
            _ => {}
        }
        self.expression(value)
    }
}
