//! Which changes of type leave the stored values as they are.

/// A type under one spelling.
#[derive(PartialEq, Eq)]
pub(super) struct Type {
    name: String,
    /// Its length, or its precision and scale.
    limits: Vec<i64>,
}

/// Whether a type, as SQL, is the one of this name in any schema.
pub(super) fn is_named(type_name: &str, name: &str) -> bool {
    let own = type_name.rsplit('.').next().unwrap_or(type_name);
    if own.starts_with('"') { own.trim_matches('"') == name } else { own.to_ascii_lowercase() == name }
}

impl Type {
    pub fn read(text: &str) -> Self {
        let text = text.to_lowercase().replace('"', "");
        let (before, rest) = text.split_once('(').unwrap_or((&text, ""));
        let (limits, after) = rest.split_once(')').unwrap_or(("", ""));
        let mut limits: Vec<_> = limits.split(',').filter_map(|limit| limit.trim().parse().ok()).collect();
        let words = before.split_whitespace().chain(after.split_whitespace()).collect::<Vec<_>>().join(" ");
        let name = match words.trim_start_matches("pg_catalog.").trim_start_matches("public.") {
            "int" | "int4" | "serial" | "serial4" => "integer",
            "int8" | "bigserial" | "serial8" => "bigint",
            "int2" | "smallserial" | "serial2" => "smallint",
            "bool" => "boolean",
            "float4" => "real",
            "float8" | "float" => "double precision",
            "decimal" | "dec" => "numeric",
            "character varying" | "char varying" => "varchar",
            "character" => "char",
            "bit varying" => "varbit",
            "timestamp without time zone" => "timestamp",
            "timestamp with time zone" => "timestamptz",
            "time without time zone" => "time",
            "time with time zone" => "timetz",
            name => name,
        };
        match (name, &limits[..]) {
            ("numeric", [_]) => limits.push(0),
            ("char" | "bit", []) => limits.push(1),
            ("timestamp" | "timestamptz" | "time" | "timetz" | "interval", []) => limits.push(6),
            _ => {}
        }
        Self { name: name.to_owned(), limits }
    }

    /// Whether each value of this type is, byte for byte, one of the other.
    pub fn fits(&self, other: &Self, is_utc: bool) -> bool {
        match (self.name.as_str(), other.name.as_str(), &self.limits[..], &other.limits[..]) {
            _ if self == other => true,
            ("varchar" | "text" | "xml", "varchar" | "text", _, [])
            | ("cidr", "inet", ..)
            | ("bit", "varbit", _, []) => true,
            ("timestamp", "timestamptz", _, [6]) | ("timestamptz", "timestamp", _, [6]) => is_utc,
            (old, new, ..) if old != new => false,
            ("numeric" | "varbit", _, _, []) => true,
            ("numeric", _, [precision, scale], [new_precision, new_scale]) => {
                new_precision >= precision && new_scale == scale
            }
            ("varchar" | "varbit" | "timestamp" | "timestamptz" | "time" | "timetz" | "interval", _, [old], [new]) => {
                new >= old
            }
            _ => false,
        }
    }
}
