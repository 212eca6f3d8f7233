//! The types that are not built in: their names, and how their arrays are decoded.

use std::collections::HashMap;
use std::sync::Mutex;

use postgres_types::Type;

use super::decode::Decoder;
use super::wire::Wire;
use crate::error::Result;
use crate::locked;
use crate::rows::{Caps, Row, RowsBuilder};
use crate::value::Value;

/// Each type's name and, for an array, its elements' base type and delimiter. It may run outside our search path.
const TYPES: &str = "
    SELECT t.oid, t.typname, CASE e.typtype WHEN 'd' THEN e.typbasetype ELSE e.oid END, e.typdelim::text
    FROM pg_catalog.pg_type t LEFT JOIN pg_catalog.pg_type e ON e.typarray = t.oid WHERE t.oid = ANY ($1)";

#[derive(Clone)]
struct OwnType {
    name: String,
    /// Set if it is an array.
    decoder: Option<Decoder>,
}

#[derive(Default)]
pub(super) struct OwnTypes(Mutex<HashMap<u32, OwnType>>);

impl OwnTypes {
    /// Asks for those of `oids` that are new.
    pub async fn learn(&self, wire: &mut Wire, oids: &[u32]) -> Result<()> {
        let is_new = |oid: &&u32| Type::from_oid(**oid).is_none() && !locked(&self.0).contains_key(oid);
        let new: Vec<Value> = oids.iter().filter(is_new).map(|oid| (*oid).into()).collect();
        if new.is_empty() {
            return Ok(());
        }
        wire.batch.fetch(TYPES, &[Value::Array(new)])?;
        let found = Box::pin(wire.exchange(Caps::NONE)).await?.rows.finish();
        let oid = |row: Row<'_>, index| u32::try_from(row.count(index)?).ok();
        locked(&self.0).extend(found.iter().filter_map(|row| {
            let decoder = oid(row, 2).zip(row.text(3).chars().next()).map(|(element, by)| Decoder::array(element, by));
            Some((oid(row, 0)?, OwnType { name: row.text(1).to_owned(), decoder }))
        }));
        Ok(())
    }

    /// Names the columns of these types, and decodes their arrays.
    pub fn apply(&self, rows: &mut RowsBuilder, oids: &[u32]) {
        for (index, oid) in oids.iter().enumerate().filter(|(_, oid)| Type::from_oid(**oid).is_none()) {
            let Some(OwnType { name, decoder }) = locked(&self.0).get(oid).cloned() else { continue };
            if let Some(column) = rows.columns_mut().get_mut(index) {
                column.type_name = name;
            }
            if let Some(decoder) = decoder {
                rows.redo_column(index, |text, rows| decoder.decode(text, rows));
            }
        }
    }
}
