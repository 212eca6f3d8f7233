//! What the engine does with the server's settings and values.

use std::time::Duration;

use bson::RawDocumentBuf;
use sandal_adapters::{Options, Policy, connect};

use super::*;

on!([Mongodb]: the_urls_read_concern_is_honoured, text_that_is_not_utf8_is_mended_with_a_warning);
on!([Mongodb]: a_stream_gives_every_document_in_bounded_batches, a_map_is_one_field);
on!([MongodbAuth]: pasted_urls_work_or_say_why_not, a_view_that_the_login_cannot_look_into_is_closed);

async fn the_urls_read_concern_is_honoured(engine: Engine) {
    let fresh = family(engine);
    let db = connect(&with_parameter(fresh.url(), "readConcernLevel=linearizable"), Policy::default()).await.unwrap();
    // A standalone server refuses this level, which shows that it was sent.
    for query in ["db.parents.find()", "db.parents.countDocuments()", "db.parents.aggregate([])"] {
        assert!(db.query(query, &[]).await.unwrap_err().to_string().contains("repl"), "{query}");
    }
    assert!(db.query("db.parents.find().readConcern('local')", &[]).await.is_ok());
}

async fn pasted_urls_work_or_say_why_not(engine: Engine) {
    let fresh = family(engine);
    let with = |options: &str| with_parameter(fresh.url(), options);
    for url in [
        with("retryWrites=true&w=majority&appName=Cluster0"),
        with("compressors=zstd,zlib&minPoolSize=50&socketTimeoutMS=0&uuidRepresentation=standard&3t.uriVersion=3"),
        with("useUnifiedTopology=true&wtimeout=5000&connection_limit=5"),
        format!("jdbc:{}", fresh.url()),
    ] {
        let db = connect(&url, Policy::default()).await.unwrap();
        assert_eq!(db.query("db.parents.find()", &[]).await.unwrap().len(), 100, "{url}");
    }
    let hurried = connect(&with("timeoutMS=300"), Policy::default()).await.unwrap();
    let error = tokio::time::timeout(Duration::from_secs(10), hurried.query(endless_read(engine), &[])).await;
    assert_eq!(error.unwrap().unwrap_err().code(), ErrorCode::Timeout);
    for (url, cause) in [
        (with("readPreferance=secondary"), "`readPreferance`"),
        (with("tlsAllowInvalidHostnames=true"), "`tlsAllowInvalidHostnames`"),
        ("mongodb+srv://ana:<db_password>@cluster0.example.invalid/shop".into(), "placeholder"),
        ("mongodb+srv://ana:throwaway@cluster0.example.invalid/?appName=Cluster0".into(), "names no database"),
    ] {
        let error = Database::lazy(&url, Policy::default(), Options::default()).unwrap_err();
        assert!(error.code() == ErrorCode::Config && error.message().contains(cause), "{error}");
        assert!(!error.to_string().contains("throwaway"), "{error}");
    }
}

async fn text_that_is_not_utf8_is_mended_with_a_warning(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let insert = doc! { "insert": "notes", "documents": [{ "_id": 1, "body": "caf~ noir" }] }.to_vec().unwrap();
    let damaged = insert.into_iter().map(|byte| if byte == b'~' { 0xe9 } else { byte }).collect();
    let client = ::mongodb::Client::with_uri_str(fresh.url()).await.unwrap();
    client.database(fresh.name()).run_raw_command(RawDocumentBuf::from_bytes(damaged).unwrap()).await.unwrap();
    let db = open(&fresh, "").await;
    let result = db.query("db.notes.find()", &[]).await.unwrap();
    assert_eq!((json(&result.rows)[0]["body"].as_str(), result.warnings().len()), (Some("caf\u{fffd} noir"), 1));
    assert!(db.schema().await.unwrap().to_string().contains("body string"));
}

async fn a_stream_gives_every_document_in_bounded_batches(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let documents: Vec<_> = (0..5000).map(|n| doc! { "_id": n, "pad": "x".repeat(500), "pin": "secret" }).collect();
    fresh.command(doc! { "insert": "numbers", "documents": documents }).unwrap();
    let db = open(&fresh, "access.masks = { pin = 'hidden' }").await;
    let (mut stream, mut total) = (db.stream("db.numbers.find()", &[]).await.unwrap(), 0);
    while let Some(batch) = stream.next().await.unwrap() {
        assert!(batch.len() < 1000 && json(&batch)[0]["pin"] == "***");
        total += batch.len();
    }
    assert_eq!(total, 5000);
}

async fn a_map_is_one_field(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let customer = |n: u32| {
        let word: String = n.to_string().bytes().map(|digit| char::from(digit + 49)).collect();
        doc! { "_id": 1 + n, "tiers": { format!("{:032x}", n * 7919): { "tier": "gold" } }, "words": { word: 1 }, "a b": { "c": 1 } }
    };
    fresh.command(doc! { "insert": "my-customers", "documents": (0..60).map(customer).collect::<Vec<_>>() }).unwrap();
    assert_eq!(
        open(&fresh, "").await.schema().await.unwrap().tables[0].to_string(),
        "getCollection(\"my-customers\") (~60 rows): _id int PK, tiers object, tiers.* object, tiers.*.tier string, \
         words object, words.* int, \"a b\" object, \"a b.c\" int"
    );
}

async fn a_view_that_the_login_cannot_look_into_is_closed(engine: Engine) {
    let (fresh, name) = (shop(engine, |_, _| true), sandal_tests::unique_name("agent"));
    let finds =
        ["busy", "plans"].map(|on| doc! { "resource": { "db": fresh.name(), "collection": on }, "actions": ["find"] });
    fresh.command(doc! { "createRole": &name, "roles": [], "privileges": finds.to_vec() }).unwrap();
    fresh.command(doc! { "createUser": &name, "pwd": "pw", "roles": [&name] }).unwrap();
    let url = fresh.url_as(&name, "pw").replace("authSource=admin", &format!("authSource={}", fresh.name()));
    let db = connect(&url, policy("access.deny_columns = ['users.ssn']")).await.unwrap();
    let answers = (answer(&db, "db.busy.find()").await, answer(&db, "db.plans.find()").await.is_ok());
    fresh.command(doc! { "dropUser": &name }).and(fresh.command(doc! { "dropRole": &name })).unwrap();
    assert_eq!(answers, (Err(ErrorCode::Blocked), true));
}
