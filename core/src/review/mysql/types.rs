//! Which changes of type leave the stored values as they are.

use super::method::Method;
use crate::catalog::Column;

/// A type's name with its attributes, and what its bracket holds.
fn type_parts(type_name: &str) -> (String, String) {
    let (name, rest) = type_name.split_once('(').unwrap_or((type_name, ""));
    let (inside, attributes) = rest.rsplit_once(')').unwrap_or(("", ""));
    let name = format!("{name} {attributes}").to_lowercase();
    let words = name.split_whitespace().filter(|word| *word != "signed").map(|word| match word {
        "integer" => "int",
        "bool" | "boolean" => "tinyint",
        "numeric" | "dec" => "decimal",
        word => word,
    });
    let name = words.collect::<Vec<_>>().join(" ");
    let inside = inside.split(',').map(str::trim).collect::<Vec<_>>().join(",");
    let inside = match name.split(' ').next() {
        // The width of an integer is only for display.
        Some("tinyint" | "smallint" | "mediumint" | "int" | "bigint") => String::new(),
        Some("decimal") if !inside.contains(',') => format!("{},0", if inside.is_empty() { "10" } else { &inside }),
        _ => inside,
    };
    (name, inside)
}

pub(super) fn retyping(old: &Column, new: &Column, is_mariadb: bool) -> Method {
    let ((old_name, old_size), (new_name, new_size)) = (type_parts(&old.type_name), type_parts(&new.type_name));
    let [old_charset, new_charset] = [old, new].map(|column| match column.charset.as_deref() {
        Some("utf8") => "utf8mb3",
        charset => charset.unwrap_or("utf8mb4"),
    });
    let is_widened = is_mariadb && old_name == "varchar" && (old_charset, new_charset) == ("utf8mb3", "utf8mb4");
    if old_name != new_name || old_charset != new_charset && !is_widened {
        return Method::Copy;
    }
    let width = |charset| match charset {
        _ if old_name == "varbinary" => 1,
        "utf8mb4" | "utf16" | "utf32" | "gb18030" => 4,
        "utf8mb3" | "ujis" => 3,
        "ucs2" | "gbk" | "big5" | "sjis" | "euckr" => 2,
        _ => 1,
    };
    let bytes = |size: &str, charset| size.parse::<u32>().ok().map(|length| length.saturating_mul(width(charset)));
    let stored_bytes = |labels: &str| {
        let count = labels.split("','").count();
        if old_name == "set" { count.div_ceil(8).min(5) } else { count.div_ceil(255).min(2) }
    };
    match (old_name.as_str(), bytes(&old_size, old_charset), bytes(&new_size, new_charset)) {
        _ if old_size == new_size && !is_widened => Method::Instant,
        // A value of under 128 bytes is stored alike, however long the column is.
        ("varchar" | "varbinary", Some(old), Some(new))
            if is_mariadb && new > old && (!(128..256).contains(&old) || new < 256) =>
        {
            Method::Instant
        }
        // A length of 256 bytes or more is stored in two bytes.
        ("varchar" | "varbinary", Some(old), Some(new)) if new > old && (old < 256) == (new < 256) => Method::InPlace,
        ("enum" | "set", ..)
            if new_size.starts_with(&(old_size.clone() + ","))
                && stored_bytes(&old_size) == stored_bytes(&new_size) =>
        {
            Method::Instant
        }
        _ => Method::Copy,
    }
}
