//! The ledger, in a SQLite file and in PostgreSQL.

use std::time::Duration;

use sandal_adapters::{
    Audit, Context, Database, ErrorCode, Intent, Ledger, LedgerFilter, Options, WriteRequest, WriteState, connect_with,
};

use crate::support::*;

on!([Sqlite]: a_reader_sees_no_more_than_their_own_policy_opens);
on!([Postgres, Pgbouncer, Sqlite]: a_write_is_answered_once_and_kept_redacted, what_expires_is_erased);
on!([Sqlite]: an_approval_runs_under_both_policies, a_ledger_that_cannot_be_used_is_named, a_cancelled_write_is_not_left_running);

/// Each call opens the ledger anew, as another process would.
async fn process(shop: &Fresh, home: &Fresh, limits: &str) -> Database {
    let context = Context { requester: Some("bo".into()), ..Context::default() };
    let options = Options { ledger: Some(Ledger::at(home.url()).unwrap()), context, ..Options::default() };
    let rules = policy(&format!("mode = 'read-write'\n[limits]\nlock_timeout = '10s'\n{limits}"));
    connect_with(shop.url(), rules, options).await.unwrap()
}

async fn propose(db: &Database, query: &str) -> String {
    let request = WriteRequest { reason: Some("tidying".into()), ..WriteRequest::new(query, &[]) };
    let answer = db.run_write(request, Intent::Propose).await;
    assert_eq!(answer.error.unwrap().code(), ErrorCode::NeedsApproval);
    answer.id.unwrap()
}

async fn a_write_is_answered_once_and_kept_redacted(engine: Engine) {
    let (shop, home) = (family(Engine::Sqlite), Fresh::empty(engine));
    let processes = futures_util::future::join_all((0..4).map(|_| process(&shop, &home, ""))).await;
    futures_util::future::try_join_all(processes.iter().map(|db| db.ledger().open())).await.unwrap();
    let (db, ledger) = (&processes[0], processes[1].ledger());
    let (first, second) = (
        propose(db, "INSERT INTO notes (parent_id) VALUES (77)").await,
        propose(db, "DELETE FROM toys WHERE id = 5").await,
    );
    let pending = ledger.get(&first[..10]).await.unwrap().unwrap();
    assert_eq!(
        (pending.state, pending.reason.as_deref(), pending.query.contains("77")),
        (WriteState::Pending, Some("tidying"), true)
    );

    let approve = async |db: &Database, id: &str| db.execute(db.recall(id).await?, ana()).await;
    let answers = futures_util::future::join_all(processes.iter().map(|db| approve(db, &first))).await;
    let codes: Vec<_> =
        answers.iter().filter_map(|answer| answer.as_ref().err()).map(sandal_adapters::Error::code).collect();
    assert_eq!((codes, shop.count("SELECT count(*) FROM notes")), (vec![ErrorCode::PreviewUsed; 3], 11));
    db.decline_parked(&second, "cy", Some("not now")).await.unwrap();
    assert_eq!(approve(db, &second).await.unwrap_err().code(), ErrorCode::PreviewUsed);

    let applied = ledger.wait(&first, Duration::from_secs(5)).await.unwrap().unwrap();
    assert_eq!(
        (applied.state, applied.approver.as_deref(), applied.requester.as_deref()),
        (WriteState::Applied, Some("ana"), Some("bo"))
    );
    assert!(applied.undoable && !applied.query.contains("77") && applied.changes[0].sample.len() == 1);
    let listed = async |filter: LedgerFilter| {
        ledger.list(&filter).await.unwrap().into_iter().map(|entry| entry.id).collect::<Vec<_>>()
    };
    assert_eq!(listed(LedgerFilter { state: Some(WriteState::Declined), ..Default::default() }).await, [second]);
    assert_eq!(
        listed(LedgerFilter { table: Some("NOTES".into()), ..Default::default() }).await,
        std::slice::from_ref(&first)
    );
    assert_eq!(ledger.count(&LedgerFilter { requester: Some("cy".into()), ..Default::default() }).await.unwrap(), 0);

    processes[2].execute(processes[2].undo(&first).await.unwrap(), ana()).await.unwrap();
    assert_eq!(ledger.get(&first).await.unwrap().unwrap().state, WriteState::Undone);

    let stale = propose(db, "UPDATE parents SET name = 'old' WHERE id = 1").await;
    shop.execute("UPDATE parents SET name = 'mine' WHERE id = 1");
    assert_eq!(approve(db, &stale).await.unwrap_err().code(), ErrorCode::StalePreview);
    let failed = ledger.get(&stale).await.unwrap().unwrap();
    assert_eq!(failed.state, WriteState::Failed);
    assert_eq!(approve(db, &failed.replaced_by.unwrap()).await.unwrap().affected, Some(1));
    let reach = open(&home, "").await.query("SELECT * FROM sandal_ledger_writes", &[]).await;
    assert_eq!(reach.unwrap_err().code(), ErrorCode::Blocked);
}

async fn what_expires_is_erased(engine: Engine) {
    let (shop, home) = (family(Engine::Sqlite), Fresh::empty(engine));
    let brief = process(&shop, &home, "undo_for = '1ms'").await;
    let applied = approved(&brief, "DELETE FROM parents WHERE id = 50").await.unwrap().id;
    let brief = process(&shop, &home, "preview_for = '1ms'").await;
    let parked = propose(&brief, "UPDATE parents SET name = 'hidden-name' WHERE id = 1").await;
    let stored = json(&brief.preview("DELETE FROM toys WHERE id = 1", &[]).await.unwrap()).to_string();
    tokio::time::sleep(Duration::from_millis(5)).await;

    let later = process(&shop, &home, "").await;
    assert_eq!(later.recall(&parked).await.unwrap_err().code(), ErrorCode::PreviewExpired);
    assert_eq!(
        later.execute(later.load_preview(&stored).await.unwrap(), ana()).await.unwrap_err().code(),
        ErrorCode::PreviewExpired
    );
    assert_eq!(later.undo(&applied).await.unwrap_err().code(), ErrorCode::UndoConflict);
    assert_eq!(home.count("SELECT count(*) FROM sandal_ledger_undo"), 0);
    assert!(!format!("{:?}", home.rows("SELECT * FROM sandal_ledger_writes")).contains("hidden-"));
}

async fn an_approval_runs_under_both_policies(engine: Engine) {
    let (shop, home) = (family(engine), Fresh::empty(engine));
    let db = process(&shop, &home, "").await;
    let id = propose(&db, "DELETE FROM toys WHERE id = 1").await;
    let stricter = db.with_policy(policy("mode = 'read-write'\n[access]\nwrite_tables = ['notes']")).unwrap();
    assert_eq!(stricter.recall(&id).await.unwrap_err().code(), ErrorCode::Blocked);

    let approver = db.with_context(Context { requester: Some("ana".into()), ..Context::default() });
    let rehearsed = approver.rehearse(&approver.recall(&id).await.unwrap()).await.unwrap();
    assert_eq!((rehearsed.requester(), rehearsed.reason()), (Some("bo"), Some("tidying")));
    assert_eq!(db.ledger().get(&id).await.unwrap().unwrap().replaced_by.as_deref(), Some(rehearsed.id()));
    let outcome = approver.execute(rehearsed, ana()).await.unwrap();
    // An undo runs in any mode.
    let reader = db.with_policy(policy("")).unwrap();
    reader.execute(reader.undo(&outcome.id).await.unwrap(), ana()).await.unwrap();

    let declined = db.preview("DELETE FROM toys WHERE id = 2", &[]).await.unwrap();
    let stored = json(&declined).to_string();
    assert_eq!(db.decline(declined, "no").code(), ErrorCode::Declined);
    let other = process(&shop, &home, "").await;
    let error = other.execute(other.load_preview(&stored).await.unwrap(), ana()).await.unwrap_err();
    assert_eq!((error.code(), shop.count("SELECT count(*) FROM toys")), (ErrorCode::PreviewUsed, 200));
}

async fn a_ledger_that_cannot_be_used_is_named(engine: Engine) {
    let (shop, home) = (family(engine), Fresh::empty(engine));
    process(&shop, &home, "").await.ledger().open().await.unwrap();
    home.execute("DROP TABLE sandal_ledger_revoked");
    let ledger = Ledger::at(home.url()).unwrap();
    ledger.revoke("one", Duration::from_secs(60)).await.expect("a table that is missing is made");
    assert!(ledger.is_revoked("one").await.unwrap() && !ledger.is_revoked("two").await.unwrap());
    home.execute("UPDATE sandal_ledger_version SET version = 2");
    let error = approved(&process(&shop, &home, "").await, "DELETE FROM toys WHERE id = 1").await.unwrap_err();
    assert!(error.code() == ErrorCode::Config && error.message().contains("format version 2"), "{error}");
    assert_eq!(Ledger::at("mysql://localhost/shop").unwrap_err().code(), ErrorCode::Config);
}

/// The audit line comes after the undo data is on disk, and before COMMIT.
async fn a_cancelled_write_is_not_left_running(engine: Engine) {
    let (shop, home) = (family(engine), Fresh::empty(engine));
    let states = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let (seen, plain) = (std::sync::Arc::clone(&states), std::sync::Mutex::new(home.connect()));
    let audit = Audit::callback(move |record| {
        let kept = "SELECT state FROM sandal_ledger_writes JOIN sandal_ledger_undo USING (id)";
        let rows = if record.outcome == "ok" && record.operation == "execute" {
            plain.lock().unwrap().rows(kept)
        } else {
            Vec::new()
        };
        seen.lock().unwrap().extend(rows.into_iter().flatten().flatten());
        Ok(())
    });
    let options = Options { ledger: Some(Ledger::at(home.url()).unwrap()), audit: Some(audit), ..Options::default() };
    let db =
        connect_with(shop.url(), policy("mode = 'read-write'\n[limits]\nlock_timeout = '2s'"), options).await.unwrap();
    approved(&db, "DELETE FROM toys WHERE id = 1").await.unwrap();
    assert_eq!(*states.lock().unwrap(), ["unknown"]);

    let preview = db.preview("DELETE FROM toys WHERE id = 2", &[]).await.unwrap();
    let id = preview.id().to_owned();
    shop.execute("BEGIN IMMEDIATE");
    let is_running = async {
        while !db.ledger().get(&id).await.unwrap().is_some_and(|entry| entry.running) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        ended = db.execute(preview, ana()) => panic!("{ended:?}"),
        () = is_running => shop.execute("ROLLBACK"),
    }
    let ended = db.ledger().wait(&id, Duration::from_secs(10)).await.unwrap().unwrap();
    assert_eq!((ended.state, shop.count("SELECT count(*) FROM toys")), (WriteState::Failed, 199));
}

async fn a_reader_sees_no_more_than_their_own_policy_opens(engine: Engine) {
    let (shop, home) = (family(engine), Fresh::empty(engine));
    let (asker, reader) =
        (process(&shop, &home, "").await, process(&shop, &home, "[access]\ndeny_columns = ['parents.secret']").await);
    let id = propose(&asker, "DELETE FROM parents WHERE id = 50").await;
    let entry = reader.ledger().get(&id).await.unwrap().unwrap();
    assert!(json(&entry.clone().seen_under(asker.policy())).to_string().contains("hidden-50"));
    assert!(!json(&entry.seen_under(reader.policy())).to_string().contains("hidden-50"));
    let shown = reader.recall(&id).await.unwrap().to_string();
    assert!(shown.contains(r#"id = 50: name = "new""#) && !shown.contains("hidden-50"), "{shown}");
}
