//! Builds our own SQL out of names, values and the parts of the caller's statement.

use std::fmt::Write;

use sandal_core::catalog::Column;
use sandal_core::{Dialect, Piece, Selection, Sql};

use super::datum::{Datum, postgres_array, postgres_string};
use crate::Value;

const SHORTEST_RANGE: usize = 16;

/// SQLite takes only so many ORs, and tests a row against each.
const MOST_RANGES: usize = 32;

#[derive(Clone)]
pub(super) struct Query<'a> {
    dialect: Dialect,
    /// The caller's parameters.
    given: &'a [Value],
    pub text: String,
    pub params: Vec<Value>,
    /// PostgreSQL: the position among `given` of each of `params`. Its type may follow from any one of its uses.
    positions: Vec<usize>,
}

impl<'a> Query<'a> {
    pub fn new(dialect: Dialect, given: &'a [Value]) -> Self {
        Self { dialect, given, text: String::new(), params: Vec::new(), positions: Vec::new() }
    }

    pub fn push(&mut self, text: &str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    pub fn sql(&mut self, sql: &Sql) -> &mut Self {
        self.sql_with(sql, &|_| "NULL".into())
    }

    /// Adds a part of the statement, with SQL for each column of the row that an upsert has `proposed`.
    pub fn sql_with(&mut self, sql: &Sql, proposed: &dyn Fn(&str) -> String) -> &mut Self {
        for piece in &sql.0 {
            match piece {
                Piece::Text(text) => self.text.push_str(text),
                Piece::Proposed(column) => self.text.push_str(&format!("({})", proposed(column))),
                Piece::Param(position) => self.param(*position),
            }
        }
        self
    }

    /// Adds an expression as a value of `column`. Its last line may be a comment.
    pub fn value(&mut self, sql: &Sql, column: &Column, proposed: &dyn Fn(&str) -> String) -> &mut Self {
        match self.dialect {
            Dialect::Postgres => {
                self.push("CAST((").sql_with(sql, proposed).push(&format!("\n) AS {})", column.type_name))
            }
            _ => self.push("(").sql_with(sql, proposed).push("\n)"),
        }
    }

    /// Adds all that follows the select list of a read of a selection.
    pub fn rows_of(&mut self, selection: &Selection) -> &mut Self {
        self.push(" FROM ").sql(&selection.from);
        if !selection.filter.is_empty() {
            self.push("\nWHERE ").sql(&selection.filter);
        }
        self.push("\n").sql(&selection.tail).push("\n")
    }

    /// Adds another query, which must be the first part of this one to have parameters.
    pub fn embed(&mut self, other: &Self) -> &mut Self {
        (self.params, self.positions) = (other.params.clone(), other.positions.clone());
        self.push(&other.text)
    }

    fn param(&mut self, position: usize) {
        let known = self.positions.iter().position(|known| *known == position);
        if known.is_none() {
            self.params.push(self.given.get(position).cloned().unwrap_or(Value::Null));
        }
        if self.dialect == Dialect::Postgres {
            self.positions.extend(known.is_none().then_some(position));
            self.text.push_str(&format!("${}", known.map_or(self.params.len(), |index| index + 1)));
        } else {
            // Spaces keep it from a name or a number that follows.
            self.text.push_str(" ? ");
        }
    }
}

/// The values of a column that can hold nothing but whole numbers. In SQLite only the rowid is such a one.
fn whole_numbers(dialect: Dialect, column: &Column, lists: &[Vec<Datum>]) -> Option<Vec<i64>> {
    let is_whole =
        if dialect == Dialect::Sqlite { column.identity.is_some() } else { column.type_name.contains("int") };
    let number =
        |list: &Vec<Datum>| if let ([Datum::Int(number)], true) = (&list[..], is_whole) { Some(*number) } else { None };
    lists.iter().map(number).collect()
}

/// A long run of numbers is asked for as a range, which takes one search of the index and not one for each.
fn among_numbers(name: &str, mut numbers: Vec<i64>) -> String {
    numbers.sort_unstable();
    numbers.dedup();
    let (shortest, mut tests, mut others) =
        (SHORTEST_RANGE.max(numbers.len() / MOST_RANGES), Vec::new(), String::new());
    for run in numbers.chunk_by(|number, next| number.abs_diff(*next) == 1) {
        match run {
            [first, .., last] if run.len() >= shortest => tests.push(format!("{name} BETWEEN {first} AND {last}")),
            _ => run.iter().for_each(|number| _ = write!(others, ",{number}")),
        }
    }
    tests.extend(others.strip_prefix(',').map(|others| format!("{name} IN ({others})")));
    format!("({})", tests.join(" OR "))
}

/// The condition that these columns of `qualifier` hold one of some lists of values.
pub(super) fn among(dialect: Dialect, qualifier: &str, columns: &[&Column], lists: &[Vec<Datum>]) -> String {
    let names: Vec<_> = columns.iter().map(|column| format!("{qualifier}.{}", dialect.quote(&column.name))).collect();
    let literals = |list: &Vec<Datum>| {
        let literals = list.iter().zip(columns).map(|(value, column)| value.literal(dialect, column));
        literals.collect::<Vec<_>>().join(", ")
    };
    let is_array = |column: &Column| column.base_type.as_ref().unwrap_or(&column.type_name).ends_with(']');
    match (dialect, columns, names.join(", ")) {
        _ if lists.is_empty() => "1 = 0".into(),
        (Dialect::Postgres, [column], name) if !is_array(column) => {
            let array = postgres_string(&postgres_array(lists.iter().flatten(), column));
            format!("{name} = ANY ({array}::{}[])", column.type_name)
        }
        (Dialect::Mysql | Dialect::Sqlite, [column], name) => match whole_numbers(dialect, column, lists) {
            Some(numbers) => among_numbers(&name, numbers),
            None => format!("{name} IN ({})", lists.iter().map(literals).collect::<Vec<_>>().join(", ")),
        },
        (_, _, names) => {
            let rows: Vec<_> = lists.iter().map(|list| format!("({})", literals(list))).collect();
            // SQLite uses no index for a bare VALUES.
            let start = match dialect {
                Dialect::Mysql => return format!("({names}) IN ({})", rows.join(", ")),
                Dialect::Sqlite => "SELECT * FROM (VALUES",
                _ => "(VALUES",
            };
            format!("({names}) IN ({start} {}))", rows.join(", "))
        }
    }
}
