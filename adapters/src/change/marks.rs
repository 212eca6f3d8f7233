//! Digests that let a preview know its rows again without holding their values.

use sandal_core::TableName;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// A map or set with an entry for each row of a write, which the standard hasher would slow down.
pub(crate) type RowMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
pub(crate) type RowSet<K> = std::collections::HashSet<K, foldhash::fast::RandomState>;

/// How a stored preview names a table, without giving away one that the access rules close.
pub(crate) fn table_id(table: &TableName) -> String {
    crate::digest(table).chars().take(16).collect()
}

/// Stands for one row. [`Lens::digest`](super::Lens::digest) makes both numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark {
    /// Of its table and key.
    pub key: u64,
    /// Of the values that an update would overwrite, as they were before the write's first step. It is 0 for a delete.
    pub values: u64,
}

/// They are stored as one hexadecimal string, since there can be a hundred thousand.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Marks(pub Vec<Mark>);

impl Marks {
    /// How many of these rows have other values than they have among those `shown`.
    pub fn changed_from(&self, shown: &Self) -> usize {
        if self == shown {
            return 0;
        }
        let shown: RowMap<_, _> = shown.0.iter().map(|mark| (mark.key, mark.values)).collect();
        self.0.iter().filter(|mark| shown.get(&mark.key).is_some_and(|values| *values != mark.values)).count()
    }

    /// The keys of those of these rows that are in none of the lists that were `shown`.
    pub fn missing_from(&self, shown: &[&Self]) -> Vec<u64> {
        if shown.contains(&self) {
            return Vec::new();
        }
        let shown: RowSet<_> = shown.iter().flat_map(|marks| &marks.0).map(|mark| mark.key).collect();
        self.0.iter().map(|mark| mark.key).filter(|key| !shown.contains(key)).collect()
    }
}

impl Serialize for Marks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let numbers = self.0.iter().flat_map(|mark| [mark.key, mark.values]);
        serializer.serialize_str(&hex::encode(numbers.flat_map(u64::to_be_bytes).collect::<Vec<_>>()))
    }
}

impl<'de> Deserialize<'de> for Marks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = hex::decode(String::deserialize(deserializer)?).map_err(D::Error::custom)?;
        let numbers: Vec<_> = bytes.as_chunks().0.iter().map(|number| u64::from_be_bytes(*number)).collect();
        Ok(Self(numbers.as_chunks().0.iter().map(|&[key, values]| Mark { key, values }).collect()))
    }
}

/// The rows that an approved update or delete is narrowed to.
#[derive(Debug, Default)]
pub(crate) struct Pins {
    /// The [`table_id`] of each table whose rows the preview knew by key.
    pub tables: RowSet<String>,
    /// The [`Mark::key`] of each of those rows.
    pub keys: RowSet<u64>,
}

impl Pins {
    /// Whether the statement's rows of this table are narrowed to [`keys`](Self::keys).
    pub fn narrows(&self, table: &TableName) -> bool {
        self.tables.contains(&table_id(table))
    }
}
