//! What a preview needs to know about one table.

use sandal_core::TableName;

#[derive(Debug, Clone, Default)]
pub(crate) struct Relation {
    /// The same however the table is named. Partitions and child tables share their root's.
    pub id: String,
    /// Its full name, as the access rules take it.
    pub name: TableName,
    /// Its name for people.
    pub label: String,
    /// Its name in SQL.
    pub sql: String,
    /// The same, leaving out child tables, as foreign keys do.
    pub sql_alone: String,
    pub is_view: bool,
    /// It is an ordinary or partitioned PostgreSQL table, which can be locked.
    pub is_table: bool,
    /// Whether a failed write to it is undone.
    pub rolls_back: bool,
    pub columns: Vec<String>,
    pub primary_key: Vec<String>,
    pub triggers: Vec<Trigger>,
    /// The foreign keys that point at it.
    pub children: Vec<Reference>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Event {
    Insert,
    Update,
    Delete,
    Truncate,
}

impl Event {
    pub fn named(name: &str) -> Option<Self> {
        let events = [Self::Insert, Self::Update, Self::Delete, Self::Truncate];
        events.into_iter().find(|event| format!("{event:?}").eq_ignore_ascii_case(name))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Trigger {
    pub name: String,
    pub event: Event,
}

/// A foreign key, seen from the table that it points at.
#[derive(Debug, Clone)]
pub(crate) struct Reference {
    pub child: TableName,
    /// Each of the child's columns with the one that it refers to.
    pub columns: Vec<(String, String)>,
    pub on_delete: OnChange,
    pub on_update: OnChange,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnChange {
    Refuse,
    Cascade,
    /// SET NULL or SET DEFAULT.
    Reset,
}

impl OnChange {
    pub fn named(rule: &str) -> Self {
        match rule.to_ascii_lowercase().as_str() {
            "cascade" => Self::Cascade,
            "set null" | "set default" => Self::Reset,
            _ => Self::Refuse,
        }
    }
}

impl Reference {
    /// From rows of: the key's name, the child's schema and name, a column, the column that it refers to, and the
    /// delete and update rules. The rows of one key are together and in order.
    pub fn from_rows(rows: &crate::Rows) -> Vec<Self> {
        let rows: Vec<_> = rows.iter().collect();
        let keys = rows.chunk_by(|a, b| (0..3).all(|index| a.get(index) == b.get(index)));
        let reference = |key: &[crate::Row<'_>]| {
            let first = key.first()?;
            Some(Self {
                child: TableName { schema: first.optional_text(1), name: first.text(2).into() },
                columns: key.iter().map(|row| (row.text(3).into(), row.text(4).into())).collect(),
                on_delete: OnChange::named(first.text(5)),
                on_update: OnChange::named(first.text(6)),
            })
        };
        keys.filter_map(reference).collect()
    }
}

impl Trigger {
    /// From rows of a name and an event.
    pub fn from_rows(rows: &crate::Rows) -> Vec<Self> {
        rows.iter()
            .filter_map(|row| Some(Self { name: row.text(0).into(), event: Event::named(row.text(1))? }))
            .collect()
    }
}
