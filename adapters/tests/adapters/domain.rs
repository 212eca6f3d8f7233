//! Domain tools and idempotency keys.

use sandal_adapters::{Context, Database, ErrorCode, Status, ToolProgress, idempotency_table};
use serde_json::{Value as Json, json};

use crate::support::*;

on!([Postgres, Pgbouncer, Mysql, Mariadb, Sqlite, MongodbReplicaSet]: a_tool_has_a_typed_outcome, a_key_applies_once);
on!(four: a_tool_that_needs_approval_waits_for_it);
on!([Mongodb]: without_transactions_a_tool_asks_and_takes_no_key);

/// Free-form writes stay blocked.
pub fn tools(engine: Engine, approval: bool) -> String {
    let statement = pick(
        engine,
        "UPDATE parents SET name = :by WHERE id >= :id AND id <= :id + :more AND name = :expected",
        r#"db.parents.updateMany({_id: {$gte: {"$param": "id"}}, name: {"$param": "expected"}, $expr: {$lte: ["$_id", {$add: [{"$param": "id"}, {"$param": "more"}]}]}}, {$set: {name: {"$param": "by"}}})"#,
    );
    let statement = if engine.dialect() == "postgres" {
        &statement.replace(":id + :more", "(:id)::int + (:more)::int")
    } else {
        statement
    };
    format!(
        "[limits]\nlock_timeout = '10s'
         [tools.adopt]\ndescription = 'Adopts.'\nrows = 1\napproval = {approval}\nstatement = '''{statement}'''
         arguments = {{ id = {{ type = 'integer' }}, more = {{ type = 'integer' }}, expected = {{}}, by = {{ context = 'requester' }} }}"
    )
}

async fn as_bo(fresh: &Fresh, approval: bool) -> Database {
    open(fresh, &tools(fresh.engine(), approval))
        .await
        .with_context(Context { requester: Some("bo".into()), ..Context::default() })
}

fn arguments(id: i32, more: i32) -> Json {
    json!({"id": id, "more": more, "expected": "new"})
}

async fn call(db: &Database, arguments: Json, key: Option<&str>) -> Result<Status, ErrorCode> {
    match db.call_tool("adopt", arguments.as_object().unwrap().clone(), key).await {
        Ok(ToolProgress::Done(outcome)) => Ok(outcome.status),
        Ok(ToolProgress::NeedsApproval(_)) => Err(ErrorCode::NeedsApproval),
        Err(error) => Err(error.code()),
    }
}

fn adopted(fresh: &Fresh) -> u64 {
    let sql = "SELECT count(*) FROM parents WHERE name = 'bo'";
    fresh.count(pick(fresh.engine(), sql, r#"{"count": "parents", "query": {"name": "bo"}}"#))
}

fn create_keys(fresh: &Fresh, db: &Database) {
    fresh.execute(pick(fresh.engine(), &idempotency_table(db.dialect()), r#"{"create": "sandal_idempotency"}"#));
}

async fn a_tool_has_a_typed_outcome(engine: Engine) {
    let fresh = family(engine);
    let db = as_bo(&fresh, false).await;
    assert_eq!(db.preview(delete_first_five(engine), &[]).await.unwrap_err().code(), ErrorCode::Blocked);
    assert_eq!(call(&db, arguments(1, 0), None).await, Ok(Status::Applied));
    assert_eq!(call(&db, arguments(1, 0), None).await, Ok(Status::PreconditionFailed));
    assert_eq!(call(&db, arguments(2, 1), None).await, Ok(Status::PreconditionFailed));
    assert_eq!(
        call(&db, json!({"id": 2, "more": 0, "expected": "x' OR '1' = '1"}), None).await,
        Ok(Status::PreconditionFailed)
    );
    assert_eq!(
        call(&db, json!({"id": 2, "more": 0, "expected": "new", "by": "eve"}), None).await,
        Err(ErrorCode::InvalidArgument)
    );
    assert_eq!(adopted(&fresh), 1);
}

async fn a_key_applies_once(engine: Engine) {
    let fresh = family(engine);
    let db = as_bo(&fresh, false).await;
    if !is_mongodb(engine) {
        assert_eq!(call(&db, arguments(1, 0), Some("k")).await, Err(ErrorCode::Config));
    }
    create_keys(&fresh, &db);
    assert_eq!(
        call(&db, arguments(1, 1), Some("k")).await,
        Ok(Status::PreconditionFailed),
        "which does not use the key up"
    );
    let outcomes = futures_util::future::join_all((0..8).map(|_| call(&db, arguments(1, 0), Some("k")))).await;
    let count = |status| outcomes.iter().filter(|outcome| **outcome == Ok(status)).count();
    assert_eq!((count(Status::Applied), count(Status::AlreadyApplied)), (1, 7), "{outcomes:?}");
    let restarted = as_bo(&fresh, false).await;
    assert_eq!(call(&restarted, arguments(1, 0), Some("k")).await, Ok(Status::AlreadyApplied));
    assert_eq!(call(&restarted, arguments(2, 0), Some("k")).await, Err(ErrorCode::IdempotencyConflict));
    assert_eq!(adopted(&fresh), 1);
}

async fn a_tool_that_needs_approval_waits_for_it(engine: Engine) {
    let fresh = family(engine);
    let db = as_bo(&fresh, true).await;
    create_keys(&fresh, &db);
    assert_eq!(call(&db, arguments(1, 1), None).await, Ok(Status::PreconditionFailed), "nobody is asked in vain");
    let progress = db.call_tool("adopt", arguments(1, 0).as_object().unwrap().clone(), Some("k")).await.unwrap();
    let ToolProgress::NeedsApproval(preview) = progress else { panic!("{progress:?}") };
    assert_eq!((preview.affected, adopted(&fresh)), (Some(1), 0));
    let approver = open(&fresh, &tools(engine, true)).await;
    let loaded = approver.load_preview(&json(&preview).to_string()).await.unwrap();
    assert_eq!((approver.execute(loaded, ana()).await.unwrap().status, adopted(&fresh)), (Status::Applied, 1));
    assert_eq!(call(&db, arguments(1, 0), Some("k")).await, Ok(Status::AlreadyApplied));
}

async fn without_transactions_a_tool_asks_and_takes_no_key(engine: Engine) {
    let fresh = family(engine);
    let db = as_bo(&fresh, false).await;
    for (key, expected) in [(Some("k"), Err(ErrorCode::Config)), (None, Ok(Status::Applied))] {
        let progress = db.call_tool("adopt", arguments(1, 0).as_object().unwrap().clone(), key).await.unwrap();
        let ToolProgress::NeedsApproval(preview) = progress else { panic!("{progress:?}") };
        assert_eq!(
            db.execute(preview, ana()).await.map(|outcome| outcome.status).map_err(|error| error.code()),
            expected
        );
    }
}
