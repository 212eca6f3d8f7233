//! How the engines differ in resolving names. Each difference stands here, with SQL that shows it.

use crate::{Dialect, name::folded};

pub(crate) struct Quirks {
    /// `SELECT ID FROM t` finds `id`. PostgreSQL's names arrive folded.
    pub names_ignore_case: bool,
    /// `SELECT U.id FROM users u` works only on a server that ignores the case of table names.
    pub table_case_may_matter: bool,
    /// `WITH c AS (SELECT 1 UNION SELECT 2 FROM c)` needs no RECURSIVE.
    pub ctes_are_always_recursive: bool,
    /// `WITH RECURSIVE a AS (TABLE b), b AS (SELECT 1)`
    pub recursive_ctes_see_later_ones: bool,
    /// `WITH c AS (SELECT ssn) SELECT (SELECT * FROM c) FROM users` reads `users.ssn`.
    pub ctes_resolve_where_used: bool,
    /// `WITH t AS (SELECT 1) DELETE FROM t` means the CTE, and not the table.
    pub cte_can_hide_target: bool,
    /// `SELECT u FROM users u` gives whole rows, and `SELECT u.to_jsonb FROM users u` calls a function on them.
    pub tables_are_values: bool,
    /// `SELECT 1 FROM notes WHERE notes MATCH 'a'` searches every column.
    pub tables_have_search_column: bool,
    /// `SELECT (SELECT t.a FROM (SELECT 1) t) FROM t` finds the outer `t.a`.
    pub qualified_names_look_further: bool,
    /// `FROM a JOIN b ON c.x = 1 JOIN c`
    pub join_conditions_see_later_tables: bool,
    /// `FROM a JOIN b JOIN c ON a.x = 1 ON 1` may see `a`, which the tree puts out of sight.
    pub joins_may_regroup: bool,
    /// `SELECT a.x FROM (a JOIN b) AS j`
    pub join_alias_keeps_inner_names: bool,
    /// Where `SELECT * FROM a JOIN b USING (id)` puts `id`.
    pub merged_columns: MergedColumns,
    /// `SELECT a AS x FROM t WHERE x > 1`
    pub where_sees_aliases: bool,
    /// `SELECT a AS x FROM t GROUP BY x + 1 HAVING x > 1 ORDER BY -x`
    pub expressions_see_aliases: bool,
    /// In `SELECT a AS b FROM t HAVING b > 1` the alias can win over `t.b`, and `SELECT a AS x, (SELECT x)` sees it.
    pub aliases_rival_columns: bool,
    /// In `SELECT a.id FROM a, b GROUP BY id HAVING id > 1`, `id` is not ambiguous.
    pub outputs_settle_group_names: bool,
    /// In `SELECT (SELECT 1 FROM a HAVING x > 1) FROM b`, `x` can be `b`'s although `a` has one.
    pub having_can_skip_tables: bool,
    /// `SELECT a FROM t UNION SELECT b FROM u ORDER BY u.b` matches the key with the items of any branch.
    pub union_order_matches_items: bool,
    /// `SELECT (SELECT t.* FROM u) FROM t`
    pub stars_see_outer_tables: bool,
    /// `EXISTS (SELECT nothing.* FROM t)` runs.
    pub exists_ignores_stars: bool,
    /// `SELECT "text"` is a string if no column has that name.
    pub unknown_quoted_name_is_text: bool,
    /// An output with no alias is named after its expression, as `count` or `?column?`. Elsewhere it takes its text.
    pub names_outputs_itself: bool,
    /// `UPDATE a JOIN b ON … SET b.x = 1`, and an ON DUPLICATE KEY UPDATE that reads the tables of the insert's query.
    pub writes_through_joins: bool,
    /// `UPDATE a SET … FROM b RETURNING b.x`
    pub returning_sees_joined_tables: bool,
    /// `INSERT INTO t VALUES (1)` gives no value to a generated column.
    pub inserts_skip_generated_columns: bool,
    /// `WHERE mood = 'nope'` fails, and does not merely select nothing.
    pub compares_enum_labels_strictly: bool,
    /// `SELECT column1 FROM (VALUES (1)) v`
    pub values_are_numbered: bool,
    /// Names for the primary key, whichever column that is: `SELECT rowid FROM t`.
    pub key_aliases: &'static [&'static str],
    /// The columns that every table has: `SELECT ctid FROM t`.
    pub system_columns: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MergedColumns {
    /// First, in the order of USING.
    First,
    /// First, in the order of the table that an outer join keeps, whose other columns come next.
    FirstAsKept,
    /// Where the left table has it.
    InPlace,
}

const POSTGRES: Quirks = Quirks {
    names_ignore_case: false,
    table_case_may_matter: false,
    ctes_are_always_recursive: false,
    recursive_ctes_see_later_ones: true,
    ctes_resolve_where_used: false,
    cte_can_hide_target: false,
    tables_are_values: true,
    tables_have_search_column: false,
    qualified_names_look_further: false,
    join_conditions_see_later_tables: false,
    joins_may_regroup: false,
    join_alias_keeps_inner_names: false,
    merged_columns: MergedColumns::First,
    where_sees_aliases: false,
    expressions_see_aliases: false,
    aliases_rival_columns: false,
    outputs_settle_group_names: false,
    having_can_skip_tables: false,
    union_order_matches_items: false,
    stars_see_outer_tables: true,
    exists_ignores_stars: false,
    unknown_quoted_name_is_text: false,
    names_outputs_itself: true,
    writes_through_joins: false,
    returning_sees_joined_tables: true,
    inserts_skip_generated_columns: false,
    compares_enum_labels_strictly: true,
    values_are_numbered: true,
    key_aliases: &[],
    system_columns: &["ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"],
};

const MYSQL: Quirks = Quirks {
    names_ignore_case: true,
    table_case_may_matter: true,
    recursive_ctes_see_later_ones: false,
    cte_can_hide_target: true,
    tables_are_values: false,
    qualified_names_look_further: true,
    joins_may_regroup: true,
    merged_columns: MergedColumns::FirstAsKept,
    expressions_see_aliases: true,
    aliases_rival_columns: true,
    outputs_settle_group_names: true,
    having_can_skip_tables: true,
    stars_see_outer_tables: false,
    exists_ignores_stars: true,
    names_outputs_itself: false,
    writes_through_joins: true,
    returning_sees_joined_tables: false,
    compares_enum_labels_strictly: false,
    values_are_numbered: false,
    key_aliases: &["_rowid"],
    // Those of MariaDB's tables WITH SYSTEM VERSIONING.
    system_columns: &["row_start", "row_end", "ROW_START", "ROW_END"],
    ..POSTGRES
};

const SQLITE: Quirks = Quirks {
    names_ignore_case: true,
    ctes_are_always_recursive: true,
    ctes_resolve_where_used: true,
    tables_are_values: false,
    tables_have_search_column: true,
    qualified_names_look_further: true,
    join_conditions_see_later_tables: true,
    join_alias_keeps_inner_names: true,
    merged_columns: MergedColumns::InPlace,
    where_sees_aliases: true,
    expressions_see_aliases: true,
    union_order_matches_items: true,
    stars_see_outer_tables: false,
    unknown_quoted_name_is_text: true,
    names_outputs_itself: false,
    returning_sees_joined_tables: false,
    inserts_skip_generated_columns: true,
    compares_enum_labels_strictly: false,
    key_aliases: &["rowid", "oid", "_rowid_"],
    system_columns: &[],
    ..POSTGRES
};

impl Quirks {
    pub fn of(dialect: Dialect) -> &'static Self {
        match dialect {
            Dialect::Postgres | Dialect::Mongodb => &POSTGRES,
            Dialect::Mysql => &MYSQL,
            Dialect::Sqlite => &SQLITE,
        }
    }

    /// Whether two names are the same. SQLite ignores the case of ASCII letters alone, and MySQL that of any.
    #[inline]
    pub fn same(&self, a: &str, b: &str) -> bool {
        let differ_in_case = || self.table_case_may_matter && !(a.is_ascii() && b.is_ascii()) && folded(a) == folded(b);
        if self.names_ignore_case { a.eq_ignore_ascii_case(b) || differ_in_case() } else { a == b }
    }

    pub fn is_key_alias(&self, column: &str) -> bool {
        self.key_aliases.iter().any(|alias| alias.eq_ignore_ascii_case(column))
    }
}
