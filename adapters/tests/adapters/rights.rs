//! Writes under logins that may do only some things.

use sandal_adapters::{Database, ErrorCode};
use sandal_tests::unique_name;

use crate::support::*;

on!([Postgres, Postgres12, Mysql, Mariadb]: undo_is_promised_only_to_a_login_that_may_do_it);
on!([Postgres, Postgres12]: a_preview_leaves_out_what_row_security_would_skip);
on!([Mysql, Mariadb]: a_refusal_on_one_of_several_tables_is_told_as_it_is);

const WORD: &str = "made-up-word";

/// Makes a login with these grants, and gives its name.
fn login(fresh: &Fresh, grants: &[&str]) -> String {
    let (name, keyword) =
        (unique_name("clerk"), if fresh.engine().dialect() == "mysql" { "IDENTIFIED BY" } else { "PASSWORD" });
    fresh.execute(&format!("CREATE USER {name} {keyword} '{WORD}'"));
    grants.iter().for_each(|grant| fresh.execute(&format!("GRANT {grant} TO {name}")));
    name
}

async fn open_as(fresh: &Fresh, name: &str, folder: &tempfile::TempDir) -> Database {
    with_ledger(&fresh.url_as(name, WORD), policy("mode = 'read-write'"), folder.path()).await
}

async fn undo_is_promised_only_to_a_login_that_may_do_it(engine: Engine) {
    let (fresh, folder) = (family(engine), tempfile::tempdir().unwrap());
    let reading =
        if engine.dialect() == "mysql" { "SELECT, REFERENCES ON *" } else { "SELECT ON ALL TABLES IN SCHEMA public" };
    let grants = [reading, "INSERT, DELETE ON children", "DELETE, UPDATE (child_id) ON toys", "INSERT ON notes"];
    let clerk = open_as(&fresh, &login(&fresh, &grants), &folder).await;
    let owner = with_ledger(fresh.url(), policy("mode = 'read-write'"), folder.path()).await;
    let before = fresh.digest();
    for (query, lacking) in [
        ("DELETE FROM toys WHERE id = 1", "insert whole rows into `toys`"),
        ("DELETE FROM children WHERE id = 1", "insert whole rows into `toys`"),
        ("INSERT INTO notes VALUES (50, 1)", "delete from `notes`"),
    ] {
        let preview = clerk.preview(query, &[]).await.unwrap();
        assert!(!preview.undoable && preview.notes.iter().any(|note| note.contains(lacking)), "{preview}");
        let outcome = clerk.execute(preview, ana()).await.unwrap();
        assert!(!outcome.undoable);
        owner.execute(owner.undo(&outcome.id).await.unwrap(), ana()).await.unwrap();
        assert_eq!(fresh.digest(), before);
    }
    let outcome = approved(&clerk, "UPDATE toys SET child_id = 2 WHERE id = 1").await.unwrap();
    assert!(outcome.undoable && clerk.execute(clerk.undo(&outcome.id).await.unwrap(), ana()).await.is_ok());

    // A login that only reads cannot know who will run the write.
    let reader = open_as(&fresh, &login(&fresh, &[reading]), &folder).await;
    for (writer, id, is_undoable) in [(&owner, 1, true), (&clerk, 2, false)] {
        let preview = reader.preview(&format!("DELETE FROM toys WHERE id = {id}"), &[]).await.unwrap();
        assert!(preview.undoable, "{preview}");
        assert_eq!(writer.execute(preview, ana()).await.unwrap().undoable, is_undoable);
    }
}

async fn a_preview_leaves_out_what_row_security_would_skip(engine: Engine) {
    let (fresh, folder) = (family(engine), tempfile::tempdir().unwrap());
    fresh.execute(
        "ALTER TABLE children ENABLE ROW LEVEL SECURITY;
         CREATE POLICY reads ON children FOR SELECT USING (true); CREATE POLICY adds ON children FOR INSERT WITH CHECK (true);
         CREATE POLICY noted ON children FOR DELETE USING (EXISTS (SELECT FROM notes n WHERE n.id = children.parent_id));
         CREATE POLICY even ON children AS RESTRICTIVE FOR DELETE USING (id % 2 = 0)",
    );
    let clerk = open_as(&fresh, &login(&fresh, &["ALL ON ALL TABLES IN SCHEMA public"]), &folder).await;
    let preview = clerk.preview("DELETE FROM children c WHERE c.id > $1 AND c.id <= 14", &[6.into()]).await.unwrap();
    assert_eq!(summary(&preview.changes), ["children delete Statement 2", "toys delete ForeignKey 2"]);
    assert!(preview.undoable && preview.notes.iter().any(|note| note.contains("keeps it from 6 of")), "{preview}");
    assert_eq!(clerk.execute(preview, ana()).await.unwrap().affected, Some(2));
    assert_eq!(clerk.preview("UPDATE children SET parent_id = 1 WHERE id < 5", &[]).await.unwrap().affected, Some(0));

    let reader = open_as(&fresh, &login(&fresh, &["SELECT ON ALL TABLES IN SCHEMA public"]), &folder).await;
    let preview = reader.preview("DELETE FROM children WHERE id <= 4", &[]).await.unwrap();
    assert!(preview.affected == Some(4) && preview.notes.iter().any(|note| note.contains("may leave")), "{preview}");
    let outcome = clerk.execute(preview, ana()).await.unwrap();
    assert_eq!(outcome.affected, Some(2));
    assert!(outcome.rows.warnings()[0].to_string().contains("keeps it from 2 of"));
}

async fn a_refusal_on_one_of_several_tables_is_told_as_it_is(engine: Engine) {
    let fresh = family(engine);
    let url = fresh.url_as(&login(&fresh, &["SELECT, UPDATE ON children", "SELECT (id) ON toys"]), WORD);
    let rules = policy("mode = 'read-write'\n[access]\ndeny_columns = ['children.parent_id']");
    let db = sandal_adapters::connect(&url, rules).await.unwrap();
    assert_eq!(
        db.query("SELECT c.id FROM children c JOIN toys t ON t.id = c.id WHERE c.id = 1", &[])
            .await
            .unwrap()
            .rows
            .len(),
        1
    );
    let error = db.query("SELECT c.id FROM children c JOIN notes n ON n.id = c.id", &[]).await.unwrap_err();
    assert!(
        matches!(error.code(), ErrorCode::Database | ErrorCode::Blocked) && !error.message().contains("kept changing"),
        "{error}"
    );
    assert!(error.message().contains("notes"), "{error}");
    assert_eq!(db.query("SELECT id FROM children WHERE id = 1", &[]).await.unwrap().rows.len(), 1);
}
