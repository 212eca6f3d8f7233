//! Projections, and the stages that reshape documents.

use bson::{Bson, Document};

use super::{
    Walker,
    fields::{Fields, Governed, under},
    malformed,
    params::is_placeholder,
    values::{is_truthy, number},
};
use crate::finding::Stop;

/// What a projection says.
#[derive(Default)]
pub(super) struct Projection {
    pub included: Vec<String>,
    pub excluded: Vec<String>,
    computed: Vec<(String, Fields)>,
    pub drops_the_rest: bool,
    /// It uses a form that only `find` has: `$slice` by number, `$elemMatch`, `$meta` or `.$`.
    pub needs_find: bool,
    /// A parameter that is not yet bound could turn an inclusion into an exclusion.
    pub is_undecided: bool,
}

/// A document of fields, as against an operator with its arguments.
fn is_nested(fields: &Document) -> bool {
    !fields.is_empty() && fields.keys().all(|key| !key.starts_with('$'))
}

/// `{$slice: 5}` or `{$slice: [5, 10]}`, as against the expression that takes an array first.
fn is_slice(operators: &Document) -> bool {
    let first = operators.get("$slice").map(|slice| slice.as_array().and_then(|parts| parts.first()).unwrap_or(slice));
    first.and_then(number).is_some()
}

impl Walker<'_, '_> {
    /// Follows a projection, but for its exclusions, which are the caller's to apply.
    pub fn project(&mut self, fields: &mut Bson, in_find: bool) -> Result<Projection, Stop> {
        let mut projection = Projection::default();
        let fields = fields.as_document_mut().ok_or_else(|| malformed("a projection is a document"))?;
        self.projected(fields, "", in_find, &mut projection)?;
        // `_id` alone decides only if nothing else is named.
        projection.drops_the_rest &= projection.excluded.iter().all(|path| path == "_id");
        if projection.drops_the_rest && !projection.is_undecided {
            let kept = || projection.included.iter().map(String::as_str).chain(["_id"]);
            self.fields.retain(|field| kept().any(|path| !field.path.from(path).is_apart()));
        }
        for (path, value) in std::mem::take(&mut projection.computed) {
            self.assign(&path, value);
        }
        Ok(projection)
    }

    fn projected(
        &mut self,
        fields: &mut Document,
        prefix: &str,
        in_find: bool,
        projection: &mut Projection,
    ) -> Result<(), Stop> {
        for (key, value) in fields.iter_mut() {
            let is_flag = matches!(value, Bson::Boolean(_)) || number(value).is_some();
            if is_flag && !self.follows_fields() {
                continue;
            }
            let path = format!("{prefix}{key}");
            projection.is_undecided |= self.params.is_none() && is_placeholder(value);
            projection.needs_find |= path.ends_with(".$");
            match value {
                _ if key.starts_with('$') => {
                    let held = self.call(key, value)?;
                    self.computes_from(&held, key);
                }
                _ if is_flag && !is_truthy(value) => projection.excluded.push(path),
                _ if is_flag => {
                    self.at(&path);
                    projection.included.push(path);
                    projection.drops_the_rest = true;
                }
                Bson::Document(nested) if is_nested(nested) => {
                    self.projected(nested, &(path + "."), in_find, projection)?;
                }
                Bson::Document(operators) if operators.contains_key("$elemMatch") => {
                    let array = self.at(&path);
                    self.condition(&array, value, &path)?;
                    projection.included.push(path);
                    (projection.drops_the_rest, projection.needs_find) = (true, true);
                }
                // In a `find`, `$slice` and `$meta` leave the other fields alone.
                Bson::Document(operators) if in_find && is_slice(operators) => {
                    self.at(&path);
                    self.expression(value)?;
                    projection.included.push(path);
                    projection.needs_find = true;
                }
                _ => {
                    let is_meta = in_find && value.as_document().is_some_and(|call| call.contains_key("$meta"));
                    projection.computed.push((path, self.output(value)?));
                    projection.drops_the_rest |= !is_meta;
                    projection.needs_find |= is_meta;
                }
            }
        }
        Ok(())
    }

    /// `$set`. Every value is computed from the document as it was.
    pub fn set(&mut self, fields: &mut Document) -> Result<(), Stop> {
        let mut computed = Vec::new();
        self.set_within(fields, "", &mut computed)?;
        computed.into_iter().for_each(|(path, value)| self.assign(&path, value));
        Ok(())
    }

    fn set_within(
        &mut self,
        fields: &mut Document,
        prefix: &str,
        computed: &mut Vec<(String, Fields)>,
    ) -> Result<(), Stop> {
        for (key, value) in fields.iter_mut() {
            match value {
                _ if key.starts_with('$') => {
                    let held = self.call(key, value)?;
                    self.computes_from(&held, key);
                }
                Bson::Document(nested) if is_nested(nested) => {
                    self.set_within(nested, &format!("{prefix}{key}."), computed)?;
                }
                _ => computed.push((format!("{prefix}{key}"), self.output(value)?)),
            }
        }
        Ok(())
    }

    /// `$group`, and the `output` of a bucket: the documents become their key and accumulators.
    pub fn group(&mut self, fields: &mut Document) -> Result<(), Stop> {
        let mut grouped = Fields::new();
        for (key, value) in fields.iter_mut() {
            let held = match key.as_str() {
                "_id" => self.group_key(value)?,
                operator if operator.starts_with('$') => self.call(operator, value)?,
                _ => self.output(value)?,
            };
            grouped.extend(under(key, held));
        }
        self.fields.clear();
        self.add_fields(grouped);
        Ok(())
    }

    pub fn group_key(&mut self, key: &mut Bson) -> Result<Fields, Stop> {
        let mut held = self.value(key)?;
        self.strip_from(&mut held);
        self.groups_by(&held, "_id");
        Ok(held)
    }

    /// The documents become the value of an expression.
    pub fn replace_root(&mut self, root: &mut Bson, word: &str) -> Result<(), Stop> {
        let (whole, inner): (Fields, Fields) = self.value(root)?.into_iter().partition(|field| field.path.is_whole());
        self.computes_from(&whole, word);
        self.fields.clear();
        self.add_fields(inner);
        Ok(())
    }

    /// The value of one new field. In a view, whatever would be refused denies that field alone.
    pub fn output(&mut self, expression: &mut Bson) -> Result<Fields, Stop> {
        let Some(view) = &mut self.view else { return self.value(expression) };
        let (was_closed, name) = (std::mem::take(&mut view.is_closed), view.name.clone());
        let held = self.value(expression)?;
        let is_denied = self.view.as_mut().is_some_and(|view| std::mem::replace(&mut view.is_closed, was_closed));
        Ok(if is_denied { vec![Governed::denied(&name, "*", crate::FieldPath::default())] } else { held })
    }
}
