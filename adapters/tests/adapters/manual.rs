//! Runs the examples of the manual, and checks that they are the ones that it shows.

use sandal_adapters::{
    Approval, Audit, Cell, Context, Dialect, ErrorCode, Guard, Options, Policy, Reply, Status, ToolProgress, Toolkit,
    connect, connect_with,
};
use serde_json::json;

use crate::support::{Engine, Fresh};

const PAGES: [&str; 4] = [
    include_str!("../../../docs/rust.md"),
    include_str!("../../../docs/domain-tools.md"),
    include_str!("../../../docs/execution.md"),
    include_str!("../../../docs/security.md"),
];

fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = PAGES.iter().flat_map(|page| page.split("```").skip(1).step_by(2));
    fenced.filter_map(|block| block.strip_prefix(language)).collect()
}

#[test]
fn every_rust_example_is_in_this_file() {
    let squeezed = |code: &str| code.split_whitespace().collect::<String>();
    assert!(!blocks("rust").is_empty());
    for example in blocks("rust") {
        assert!(squeezed(include_str!("manual.rs")).contains(&squeezed(example)), "{example}");
    }
}

#[tokio::test]
async fn the_examples_run() -> Result<(), Box<dyn std::error::Error>> {
    let (shop, folder) = (Fresh::shop(Engine::Postgres), tempfile::tempdir()?);
    let (url, audit_path) = (shop.url(), folder.path().join("audit.jsonl"));
    let policy_text = blocks("toml").into_iter().find(|block| block.contains("[tools.")).unwrap();
    shop.execute(&sandal_adapters::idempotency_table(Dialect::Postgres));

    let guard = Guard::new(Dialect::Postgres, Policy::default());
    assert_eq!(guard.check("SELECT * FROM users").query.as_deref(), Some("SELECT * FROM users LIMIT 100"));

    let db = connect(url, Policy::read_write()).await?;
    let rows = db.query("SELECT id, email FROM users WHERE id = $1", &[7.into()]).await?;
    assert_eq!(rows.get(0).and_then(|row| row.get(1)), Some(Cell::Text("user7@example.test")));
    assert_eq!(serde_json::to_string(&rows.rows)?, r#"[[7,"user7@example.test"]]"#);

    let error = db.query("SELECT pg_sleep(60)", &[]).await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::Blocked);

    let preview = db.preview("DELETE FROM orders WHERE id <= $1", &[3.into()]).await?;
    assert_eq!((preview.affected, preview.ceiling), (Some(3), Some(12)));
    println!("{preview}");
    let outcome = db.execute(preview, Approval::by("ana")).await?;
    assert_eq!((outcome.affected, outcome.cascades[0].rows), (Some(3), 9));

    let preview = db.preview("UPDATE orders SET note = NULL WHERE id = 9", &[]).await?;
    let (stored, id) = (serde_json::to_string(&preview)?, preview.id().to_owned());
    // Later, in any process:
    let preview = db.load_preview(&stored).await?;
    db.execute(preview, Approval::by("ana").for_preview(id)).await?;

    let steps = ["UPDATE orders SET note = 'moved' WHERE id = 10", "DELETE FROM orders WHERE id = 11"];
    let preview = db.preview_write(steps.into_iter().collect()).await?;
    db.park(&preview).await?;
    let outcome = db.execute(db.recall(preview.id()).await?, Approval::by("ana")).await?;
    db.execute(db.undo(&outcome.id).await?, Approval::by("ana")).await?;

    let options = Options { audit: Some(Audit::file(audit_path)?), ..Options::default() };
    let db = connect_with(url, Policy::from_toml(policy_text)?, options).await?;
    let db = db.with_context(Context { requester: Some("bo".into()), ..Context::default() });

    let arguments = serde_json::from_value(json!({"order_id": 7, "expected_status": "pending"}))?;
    let outcome = match db.call_tool("cancel_order", arguments, Some("case-184")).await? {
        ToolProgress::Done(outcome) => outcome,
        ToolProgress::NeedsApproval(preview) => db.execute(preview, Approval::by("ana")).await?,
    };
    assert_eq!(outcome.status, Status::Applied);

    let toolkit = Toolkit::new([("shop".to_owned(), db)])?;
    assert_eq!(toolkit.definitions()[2].name, "db_query");
    let arguments = json!({"query": "SELECT count(*) FROM users"});
    let output = toolkit.call_with("db_query", arguments, Context::default(), async |_| Reply::Unavailable).await;
    assert_eq!(output.value()["rows"], json!([[2000]]));
    Ok(())
}
