//! Functions and operators that are not built in.

use serde::{Deserialize, Serialize};

use super::is_default;

/// One overload of a function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Function {
    /// Its schema.
    pub schema: String,
    /// Its name.
    pub name: String,
    /// The types of its input arguments, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub arguments: Vec<String>,
    /// How many of the last arguments have a default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: usize,
    /// Its last argument can be repeated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_variadic: bool,
    /// The type that it returns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub returns: String,
    /// It belongs to an extension.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_extension: bool,
    /// It is VOLATILE.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volatile: bool,
    /// It is SECURITY DEFINER.
    #[serde(default, skip_serializing_if = "is_default")]
    pub security_definer: bool,
    /// It can be called with one argument that is a table's row, and so as `alias.name`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub takes_row: bool,
    /// A built-in has the same name and argument types, so only a qualified call reaches this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_shadowed: bool,
    /// The body of a `LANGUAGE sql` function that sets no search path of its own: its statements, `RETURN value` or
    /// `BEGIN ATOMIC … END`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub body: Option<String>,
}

/// One overload of a PostgreSQL operator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operator {
    /// Its schema.
    pub schema: String,
    /// Its sign.
    pub name: String,
    /// Those of its operands' types that are not built in, spelt as a column's type is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub own_types: Vec<String>,
    /// The schema of the function behind it.
    pub function_schema: String,
    /// The name of that function.
    pub function: String,
}
