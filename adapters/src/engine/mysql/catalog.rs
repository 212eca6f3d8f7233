//! What MySQL says about itself and its functions, and the stamps of its tables.

use sandal_core::catalog::Function;
use sandal_core::{Catalog, Dialect, TableName};

use super::Mysql;
use crate::error::{ErrorCode, Result};

pub(super) const SYSTEM_SCHEMAS: &str = "('mysql', 'sys', 'information_schema', 'performance_schema')";

pub(super) async fn outline(engine: &Mysql) -> Result<Catalog> {
    let functions = format!(
        "SELECT routine_schema, routine_name, dtd_identifier FROM information_schema.routines
         WHERE routine_type = 'FUNCTION' AND routine_schema NOT IN {SYSTEM_SCHEMAS} ORDER BY 1, 2"
    );
    let mut catalog = Catalog { server: engine.profile().await?.server.clone(), ..Catalog::new(Dialect::Mysql) };
    if !engine.config.database.is_empty() {
        catalog.search_path.push(engine.config.database.clone());
    }
    let function = |row: Vec<String>| {
        let [schema, name, returns] = row.try_into().ok()?;
        // What a stored function declares of itself is not enforced.
        Some(Function { schema, name, returns, volatile: true, security_definer: true, ..Function::default() })
    };
    catalog.functions = engine.ask(&[functions]).await?.into_iter().flatten().filter_map(function).collect();
    Ok(catalog)
}

pub(super) async fn stamps(engine: &Mysql, names: &[TableName]) -> Result<Vec<String>> {
    let show = |what: &str, name: &TableName| {
        let parts: Vec<_> = name.schema.iter().chain([&name.name]).map(|part| Dialect::Mysql.quote(part)).collect();
        format!("SHOW {what} {}", parts.join("."))
    };
    let stamps_of = async |queries: &[String]| match engine.ask(queries).await {
        Ok(listings) => Ok(Some(listings.iter().map(|listing| stamp(listing)).collect::<Vec<_>>())),
        Err(error) if error.code() == ErrorCode::Database => Ok(None),
        Err(error) => Err(error),
    };
    let definitions: Vec<_> = names.iter().map(|name| show("CREATE TABLE", name)).collect();
    if let Some(stamps) = stamps_of(&definitions).await? {
        return Ok(stamps);
    }
    // One of them does not exist, or the login has grants on only some of its columns.
    let mut stamps = Vec::new();
    for (name, definition) in names.iter().zip(definitions) {
        let found = match stamps_of(&[definition]).await? {
            Some(found) => Some(found),
            None => stamps_of(&[show("COLUMNS FROM", name)]).await?,
        };
        stamps.push(found.into_iter().flatten().collect());
    }
    Ok(stamps)
}

/// A table's options are left out, since `) ENGINE=InnoDB AUTO_INCREMENT=8` changes with each insert.
fn stamp(listing: &[Vec<String>]) -> String {
    let without_options = |text: &str| match text.rsplit_once("\n)") {
        Some((columns, _)) if text.starts_with("CREATE TABLE") => columns.to_owned(),
        _ => text.to_owned(),
    };
    listing.iter().flatten().map(|text| without_options(text) + "\0").collect()
}
