//! What MySQL's triggers may do that neither its counters nor a rollback would cover.
//!
//! A trigger is taken to reach every table and routine whose name is a word of its body, and so on from there.

use std::collections::{BTreeSet, HashSet};

use sandal_core::TableName;

use super::connection::Listing;
use crate::engine::TriggerReach;

/// Each row has a name, what kind of thing has it, and its body if this login may read that, or the column of a key.
pub(super) fn query(tables: &[&TableName]) -> String {
    let schemas: BTreeSet<_> = tables.iter().filter_map(|table| table.schema.as_ref()).collect();
    let schemas: Vec<_> = schemas.into_iter().map(|name| format!("_utf8mb4 X'{}'", hex::encode(name))).collect();
    let schemas = schemas.join(", ");
    format!(
        "SELECT t.table_name, 'irreversible', '' FROM information_schema.tables t
         JOIN information_schema.engines e ON e.engine = t.engine
         WHERE e.transactions <> 'YES' AND t.table_schema IN ({schemas});
         SELECT referenced_table_name, 'on delete', '' FROM information_schema.referential_constraints
         WHERE constraint_schema IN ({schemas}) AND delete_rule NOT IN ('RESTRICT', 'NO ACTION');
         SELECT k.referenced_table_name, 'on update', k.referenced_column_name FROM information_schema.key_column_usage k
         JOIN information_schema.referential_constraints r
             ON (r.constraint_schema, r.table_name, r.constraint_name) = (k.table_schema, k.table_name, k.constraint_name)
         WHERE k.table_schema IN ({schemas}) AND r.constraint_schema IN ({schemas})
           AND r.update_rule NOT IN ('RESTRICT', 'NO ACTION');
         SELECT event_object_table, 'trigger', action_statement FROM information_schema.triggers
         WHERE trigger_schema IN ({schemas});
         SELECT routine_name, 'code', routine_definition FROM information_schema.routines WHERE routine_schema IN ({schemas});
         SELECT table_name, 'code', view_definition FROM information_schema.views WHERE table_schema IN ({schemas})"
    )
}

/// With `is_hidden`, the login cannot see every trigger, so any table may be reached.
pub(super) fn reach(listings: &[Listing], tables: &[&TableName], mut is_hidden: bool) -> TriggerReach {
    let rows = || listings.iter().flatten().filter_map(|row| <&[String; 3]>::try_from(row.as_slice()).ok());
    let fired: HashSet<_> = tables.iter().map(|table| table.name.to_lowercase()).collect();
    let mut bodies = Vec::new();
    let is_named =
        |bodies: &[String], name: &str| bodies.iter().any(|body| uses(body, &name.to_lowercase()).next().is_some());
    let mut unreached: Vec<_> = rows().filter(|[_, kind, _]| ["trigger", "code"].contains(&kind.as_str())).collect();
    loop {
        let is_reached = |[name, kind, _]: &&[String; 3]| {
            (kind == "trigger" && fired.contains(&name.to_lowercase())) || is_named(&bodies, name)
        };
        let reached;
        (reached, unreached) = unreached.into_iter().partition::<Vec<_>, _>(is_reached);
        if reached.is_empty() {
            break;
        }
        is_hidden |= reached.iter().any(|[.., body]| body.is_empty());
        bodies.extend(reached.iter().map(|[.., body]| body.to_lowercase()));
    }
    let reached = |wanted: &'static str| {
        rows().filter(move |[_, kind, _]| kind == wanted).filter(|[name, ..]| is_hidden || is_named(&bodies, name))
    };
    let is_assigned = |column: &str| is_hidden || bodies.iter().any(|body| assigns(body, &column.to_lowercase()));
    TriggerReach {
        is_irreversible: reached("irreversible").next().is_some(),
        cascades_on_delete: reached("on delete").next().is_some(),
        cascades_on_update: reached("on update").any(|[.., column]| is_assigned(column)),
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// The text before and after each use of a word.
fn uses<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let sides =
        text.match_indices(word).filter_map(move |(start, _)| text.get(..start).zip(text.get(start + word.len()..)));
    sides.filter(|(before, after)| !before.ends_with(is_in_name) && !after.starts_with(is_in_name))
}

/// Whether some use of a column is not plainly in a condition or a value, as in `WHERE id = NEW.id`.
fn assigns(body: &str, column: &str) -> bool {
    uses(body, column).any(|(before, after)| {
        let before = before.trim_end_matches(|c| is_in_name(c) || ".`\"".contains(c)).trim_end();
        let is_in_condition = ["where", "and", "or", "on", "if", "when"]
            .iter()
            .any(|word| uses(before, word).any(|(_, rest)| rest.is_empty()));
        let after = after.trim_start_matches(['`', '"']).trim_start();
        !is_in_condition && !before.ends_with(['(', '=']) && after.starts_with(['=', ':', '/', '-', '#'])
    })
}

#[cfg(test)]
mod tests {
    use super::assigns;

    #[test]
    fn an_assignment_is_told_from_a_condition() {
        for body in [
            "update t set id = 1",
            "update t set a = 1, t.`id`=2",
            "insert into t values (1) on duplicate key update id = 2",
        ] {
            assert!(assigns(body, "id"), "{body}");
        }
        for body in ["update t set n = n + 1 where id = new.id", "update t set user_id = old.id where a and t.id = 1"] {
            assert!(!assigns(body, "id"), "{body}");
        }
    }
}
