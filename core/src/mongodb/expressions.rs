//! Walks aggregation expressions, and says which governed fields their values hold.
//!
//! Only the operators named here move a value without looking into it. Any other computes from its arguments.

use bson::{Bson, Document};

use super::{
    Walker,
    fields::{Fields, Governed, under},
    params::is_placeholder,
};
use crate::{Rule, finding::Stop, rules::functions::Call};

/// What `$meta` can give that is no stored value.
const SCORES: &[&str] =
    &["textScore", "searchScore", "vectorSearchScore", "score", "geoNearDistance", "randVal", "recordId"];

/// An operator takes one argument with or without brackets.
fn arguments_of(arguments: &mut Bson) -> &mut [Bson] {
    match arguments {
        Bson::Array(items) => items,
        one => std::slice::from_mut(one),
    }
}

fn only_call(expression: &Bson) -> Option<(&str, &Bson)> {
    let call = expression.as_document().filter(|call| call.len() == 1)?;
    call.iter().next().map(|(name, arguments)| (name.as_str(), arguments))
}

/// The constant that an expression is, letter case aside.
fn literal(expression: &Bson) -> Option<&Bson> {
    match expression {
        Bson::String(text) if text.starts_with('$') => None,
        Bson::Array(items) => items.iter().all(|item| literal(item) == Some(item)).then_some(expression),
        Bson::Document(_) => match only_call(expression)? {
            ("$literal", value) => Some(value),
            ("$toLower" | "$toUpper", text) => literal(text).filter(|text| text.as_str().is_some()),
            _ => None,
        },
        _ => Some(expression),
    }
}

/// Whether the value of an expression could have anything where `field` is.
fn can_fill(expression: &Bson, field: &Governed) -> bool {
    match expression {
        Bson::Null => false,
        Bson::String(text) if text.starts_with('$') => text != "$$REMOVE",
        Bson::Array(items) => items.iter().any(|item| can_fill(item, field)),
        _ if field.path.is_whole() => true,
        Bson::Document(fields) => fields.keys().any(|key| key.starts_with('$') || !field.path.from(key).is_apart()),
        _ => false,
    }
}

impl Walker<'_, '_> {
    /// An expression whose value decides something, as a condition does.
    pub fn expression(&mut self, expression: &mut Bson) -> Result<(), Stop> {
        let held = self.value(expression)?;
        self.computes_from(&held, only_call(expression).map(|(name, _)| name).or(expression.as_str()).unwrap_or(""));
        Ok(())
    }

    /// Walks an expression, and gives what its value holds.
    pub fn value(&mut self, expression: &mut Bson) -> Result<Fields, Stop> {
        if is_placeholder(expression) {
            self.bind(expression, |literal| bson::bson!({ "$literal": literal }));
            return Ok(Fields::new());
        }
        match expression {
            Bson::String(text) => Ok(self.reference(text)),
            Bson::Array(items) => self.any_of(items.iter_mut()),
            Bson::Document(fields) => {
                let mut held = Fields::new();
                for (key, value) in fields.iter_mut() {
                    if key.starts_with('$') {
                        held.extend(self.call(key, value)?);
                    } else {
                        held.extend(under(key, self.value(value)?));
                    }
                }
                Ok(held)
            }
            _ => Ok(Fields::new()),
        }
    }

    /// A string within an expression, which names a field or a variable if it starts with `$`.
    fn reference(&mut self, text: &str) -> Fields {
        let Some(path) = text.strip_prefix('$').filter(|_| self.follows_fields()) else { return Fields::new() };
        let Some(variable) = path.strip_prefix('$') else { return self.at(path) };
        let (name, path) = variable.split_once('.').map_or((variable, None), |(name, path)| (name, Some(path)));
        let held = match name {
            "ROOT" | "CURRENT" => self.fields.clone(),
            "SEARCH_META" => {
                self.refuse_across_tenants(text);
                Fields::new()
            }
            _ => self.variables.iter().rfind(|(own, _)| own == name).map_or_else(Fields::new, |(_, held)| held.clone()),
        };
        match path {
            Some(path) => self.select(&held, path),
            None => held,
        }
    }

    /// A value that can be any of these, or is made of them all.
    fn any_of<'e>(&mut self, expressions: impl Iterator<Item = &'e mut Bson>) -> Result<Fields, Stop> {
        let mut choices = Vec::new();
        for expression in expressions {
            let held = self.value(expression)?;
            if self.follows_fields() {
                choices.push((held, &*expression));
            }
        }
        let mut all = Fields::new();
        for field in choices.iter().flat_map(|(held, _)| held) {
            if !all.iter().any(|known| known.is_like(field)) {
                all.push(field.clone());
            }
        }
        for field in &mut all {
            let is_foreign = |(held, expression): &(Fields, &Bson)| {
                can_fill(expression, field) && !held.iter().any(|own| own.is_like(field))
            };
            if choices.iter().any(is_foreign) {
                field.mix();
                let field = std::slice::from_mut(field);
                // Stripping later would take an open field of the same name too.
                self.strip_from(field);
                if field.iter().all(|field| field.path.is_whole()) {
                    self.computes_from(field, "");
                }
            }
        }
        Ok(all)
    }

    /// An operator or accumulator with its arguments.
    pub fn call(&mut self, name: &str, arguments: &mut Bson) -> Result<Fields, Stop> {
        if self.report.rules.functions.judge(Call::bare(name)).is_some() {
            match &mut self.view {
                Some(view) => view.is_closed = true,
                None => _ = self.report.call(Call::bare(name), self.span(name)),
            }
            return Ok(Fields::new());
        }
        match (name, arguments) {
            ("$literal" | "$const", value) => self.data(value),
            ("$meta", kind) => {
                if !kind.as_str().is_some_and(|kind| SCORES.contains(&kind)) {
                    self.reads_index_keys(name);
                }
                self.expression(kind)?;
            }
            (
                "$first" | "$last" | "$push" | "$reverseArray" | "$ifNull" | "$concatArrays" | "$mergeObjects",
                values,
            ) => {
                return self.value(values);
            }
            ("$addToSet", value) => return self.group_key(value),
            // A masked array shows its length anyway.
            ("$size" | "$isArray" | "$type", value) => {
                let mut held = self.value(value)?;
                held.retain(|field| field.path.is_whole() && field.is_denied());
                self.computes_from(&held, name);
            }
            ("$arrayElemAt" | "$slice", Bson::Array(items)) => {
                items.iter_mut().skip(1).try_for_each(|position| self.expression(position))?;
                return self.any_of(items.iter_mut().take(1));
            }
            ("$cond", Bson::Array(items)) => {
                items.iter_mut().take(1).try_for_each(|test| self.expression(test))?;
                return self.any_of(items.iter_mut().skip(1));
            }
            ("$cond", Bson::Document(options)) => return self.picks(options, &["then", "else"]),
            ("$firstN" | "$lastN" | "$top" | "$topN" | "$bottom" | "$bottomN", Bson::Document(options)) => {
                return self.picks(options, &["input", "output"]);
            }
            ("$eq" | "$ne" | "$in", Bson::Array(sides)) if sides.len() == 2 => self.equality(name, sides)?,
            ("$map" | "$filter" | "$reduce", Bson::Document(options)) => return self.iterate(name, options),
            ("$let", Bson::Document(options)) => return self.with_variables(options),
            ("$getField", field) => return self.get_field(field),
            (_, arguments) => {
                for argument in arguments_of(arguments) {
                    let held = self.value(argument)?;
                    self.computes_from(&held, name);
                }
            }
        }
        Ok(Fields::new())
    }

    /// An operator whose value is that of one of the options in `values`.
    fn picks(&mut self, options: &mut Document, values: &[&str]) -> Result<Fields, Stop> {
        for (key, value) in options.iter_mut().filter(|(key, _)| !values.contains(&key.as_str())) {
            if key == "sortBy" {
                self.sort(value);
            }
            self.option_of_operator(key, value)?;
        }
        self.any_of(options.iter_mut().filter(|(key, _)| values.contains(&key.as_str())).map(|(_, value)| value))
    }

    /// A key that may itself be an operator, where the caller wrote one in place of the options.
    pub fn option_of_operator(&mut self, key: &str, value: &mut Bson) -> Result<(), Stop> {
        let held = if key.starts_with('$') { self.call(key, value)? } else { self.value(value)? };
        self.computes_from(&held, key);
        Ok(())
    }

    fn equality(&mut self, name: &str, sides: &mut [Bson]) -> Result<(), Stop> {
        let [left, right] = sides else { return Ok(()) };
        let (in_left, in_right) = (self.sought(left)?, self.sought(right)?);
        match (literal(left), literal(right)) {
            (_, Some(literal)) => self.looks_up(&in_left, literal, name),
            (Some(literal), _) => self.looks_up(&in_right, literal, name),
            (None, None) => self.joins(&in_left, &in_right, name),
        }
        Ok(())
    }

    /// One side of an equality. A masked value may change its letter case for a lookup, but not for a join.
    fn sought(&mut self, expression: &mut Bson) -> Result<Fields, Stop> {
        let is_folded = matches!(only_call(expression), Some(("$toLower" | "$toUpper", _)));
        match expression.as_document_mut().and_then(|call| call.iter_mut().next()) {
            Some((_, text)) if is_folded => {
                let mut held = self.value(text)?;
                held.iter_mut().for_each(Governed::mix);
                Ok(held)
            }
            _ => self.value(expression),
        }
    }

    /// `$map`, `$filter` or `$reduce`.
    fn iterate(&mut self, name: &str, options: &mut Document) -> Result<Fields, Stop> {
        let body = if name == "$filter" { "cond" } else { "in" };
        let mut input = Fields::new();
        for (key, value) in options.iter_mut().filter(|(key, _)| *key != body) {
            match key.as_str() {
                "input" if name != "$reduce" => input = self.value(value)?,
                _ => self.option_of_operator(key, value)?,
            }
        }
        // The result's length tells of a denied array.
        let whole: Fields = input.iter().filter(|field| field.is_denied() && field.path.is_whole()).cloned().collect();
        self.computes_from(&whole, name);
        let scope = self.variables.len();
        self.declare(options.get_str("as").unwrap_or("this"), input.clone());
        if name == "$reduce" {
            self.declare(options.get_str("valueAs").unwrap_or("value"), Fields::new());
        }
        if let Ok(position) = options.get_str("arrayIndexAs") {
            self.declare(position, Fields::new());
        }
        let held = match options.get_mut(body) {
            Some(each) if name == "$map" => self.value(each)?,
            Some(each) => self.expression(each).map(|()| input)?,
            None => input,
        };
        self.variables.truncate(scope);
        Ok(held)
    }

    /// `$let`.
    fn with_variables(&mut self, options: &mut Document) -> Result<Fields, Stop> {
        let scope = self.variables.len();
        if let Some(variables) = options.get_mut("vars") {
            self.declare_all(variables)?;
        }
        let mut others = options.iter_mut().filter(|(key, _)| *key != "vars");
        let held = others.try_fold(Fields::new(), |held, (key, value)| match key.as_str() {
            "in" => self.value(value),
            _ => self.option_of_operator(key, value).map(|()| held),
        });
        self.variables.truncate(scope);
        held
    }

    /// Puts variables in scope. None of them sees the others.
    pub fn declare_all(&mut self, variables: &mut Bson) -> Result<(), Stop> {
        let Some(names) = variables.as_document_mut().filter(|names| names.keys().all(|name| !name.starts_with('$')))
        else {
            return self.expression(variables);
        };
        let mut declared = Vec::new();
        for (name, value) in names.iter_mut() {
            let mut held = self.value(value)?;
            // Where the variable is used, no stage could strip it any more.
            self.strip_from(&mut held);
            declared.push((name, held));
        }
        declared.into_iter().for_each(|(name, held)| self.declare(name, held));
        Ok(())
    }

    fn declare(&mut self, name: &str, held: Fields) {
        if !self.report.rules.policy.restricts_data() {
            return;
        }
        // Every path would then start somewhere else.
        if name == "CURRENT" {
            let message = "binds `CURRENT`, which hides what each path means".to_owned();
            let finding = crate::Finding::worded(Rule::ExposesColumn, message, self.span(name));
            self.refuse(finding.hinting("give the variable another name"));
        }
        self.variables.push((name.to_owned(), held));
    }

    /// Without an input it reads the document, by a name that has no `$` in front.
    fn get_field(&mut self, arguments: &mut Bson) -> Result<Fields, Stop> {
        let Some(options) = arguments.as_document_mut().filter(|options| options.contains_key("field")) else {
            return self.field_of(&self.fields.clone(), arguments);
        };
        let mut input = self.fields.clone();
        for (key, value) in options.iter_mut().filter(|(key, _)| *key != "field") {
            match key.as_str() {
                "input" => input = self.value(value)?,
                _ => self.option_of_operator(key, value)?,
            }
        }
        options.get_mut("field").map_or(Ok(Fields::new()), |name| self.field_of(&input, name))
    }

    fn field_of(&mut self, input: &[Governed], name: &mut Bson) -> Result<Fields, Stop> {
        match name {
            Bson::String(name) if !name.starts_with('$') && !name.contains('.') => Ok(self.select(input, name)),
            _ => {
                self.computes_from(input, "$getField");
                self.expression(name).map(|()| Fields::new())
            }
        }
    }
}
