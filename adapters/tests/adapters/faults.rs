//! Cut connections, killed processes and restarted servers.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use sandal_adapters::{Audit, ErrorCode, Intent, Options, Policy, connect, connect_with};
use sandal_tests::PrivateServer;

use crate::proxy::Proxy;
use crate::support::*;

on!([Postgres, Pgbouncer, Mysql, Mariadb, MongodbReplicaSet]: a_write_cut_at_any_step_is_whole_or_absent, a_read_cut_at_any_step_is_right_or_fails);
on!([Postgres, Mysql, Sqlite]: a_process_killed_before_its_commit_leaves_nothing);
on!([Postgres, Mariadb, Mongodb]: the_pool_recovers_after_a_restart);

const URL_OF_VICTIM: &str = "SANDAL_TEST_VICTIM_URL";

async fn a_write_cut_at_any_step_is_whole_or_absent(engine: Engine) {
    let fresh = family(engine);
    let proxy = Proxy::before(fresh.url());
    let db = connect(&proxy.url, policy("mode = 'read-write'\n[limits]\nlock_timeout = '10s'")).await.unwrap();
    let renamed = |name: &str| {
        let sql = format!("SELECT count(*) FROM parents WHERE name = '{name}'");
        fresh.count(pick(engine, &sql, &format!(r#"{{"count": "parents", "query": {{"name": "{name}"}}}}"#)))
    };
    let mut codes = Vec::new();
    for delivers in [false, true] {
        for step in 0.. {
            let name = format!("{delivers}{step}");
            let sql = format!("UPDATE parents SET name = '{name}' WHERE id <= 5");
            let mongodb = format!("db.parents.updateMany({{_id: {{$lte: 5}}}}, {{$set: {{name: '{name}'}}}})");
            // Each round starts with warm connections, so that its steps are those of the write.
            let warm = db.run(&pick(engine, &sql, &mongodb).replace(&name, "warm"), &[], Intent::Execute(ana())).await;
            assert!(warm.error.is_none(), "after step {step}: {:?}", warm.error);
            let preview = db.preview(pick(engine, &sql, &mongodb), &[]).await.unwrap();
            proxy.cut_after(step, delivers);
            let result = db.execute(preview, ana()).await.map(drop).map_err(|error| error.code());
            let was_cut = proxy.has_cut();
            eventually("nothing runs", || running(&fresh) == 0).await;
            match (result, renamed(&name)) {
                (Ok(()), 5) | (Err(ErrorCode::Connection), 0) | (Err(ErrorCode::OutcomeUnknown), 0 | 5) => {
                    codes.push(result)
                }
                other => panic!("step {step}: {other:?}"),
            }
            if !was_cut {
                break;
            }
        }
    }
    assert!(codes.contains(&Err(ErrorCode::Connection)), "{codes:?}");
    // MongoDB's driver asks again how a commit ended.
    assert!(is_mongodb(engine) || codes.contains(&Err(ErrorCode::OutcomeUnknown)), "{codes:?}");
}

async fn a_read_cut_at_any_step_is_right_or_fails(engine: Engine) {
    let fresh = family(engine);
    let proxy = Proxy::before(fresh.url());
    for step in 0.. {
        let db = sandal_adapters::Database::lazy(&proxy.url, Policy::default(), Options::default()).unwrap();
        let read = async || db.query(one_parent(engine), &[7.into()]).await.map(|rows| json(&rows.rows).to_string());
        proxy.cut_after(step, step % 2 == 0);
        let result = read().await;
        let was_cut = proxy.has_cut();
        assert!(
            result
                .as_ref()
                .map_or_else(|error| error.code() == ErrorCode::Connection, |rows| rows.contains("hidden-7")),
            "{result:?}"
        );
        assert!(read().await.unwrap().contains("hidden-7"), "step {step}");
        db.close().await;
        if !was_cut {
            assert!(step > 1);
            break;
        }
    }
}

/// The test runs itself as the victim, which stops in its audit callback: after the statement, before the commit.
async fn a_process_killed_before_its_commit_leaves_nothing(engine: Engine) {
    if let Ok(url) = std::env::var(URL_OF_VICTIM) {
        let audit = Audit::callback(|_| {
            println!("\nmid-write");
            std::io::stdin().read_line(&mut String::new()).ok();
            Err("the test has gone".into())
        });
        let db = connect_with(&url, Policy::read_write(), Options { audit: Some(audit), ..Options::default() })
            .await
            .unwrap();
        panic!("it was not killed: {:?}", db.run(delete_first_five(engine), &[], Intent::Execute(ana())).await);
    }
    let fresh = family(engine);
    let before = fresh.digest();
    let mut victim = Command::new(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "--nocapture",
            &format!("faults::a_process_killed_before_its_commit_leaves_nothing::{engine:?}"),
        ])
        .env(URL_OF_VICTIM, fresh.url())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let reached = BufReader::new(victim.stdout.take().unwrap()).lines().any(|line| line.unwrap() == "mid-write");
    victim.kill().and(victim.wait()).unwrap();
    assert!(reached);
    let db = writable(&fresh).await;
    assert_eq!((db.query("SELECT * FROM parents", &[]).await.unwrap().len(), fresh.digest()), (100, before));
    assert_eq!(db.run(delete_first_five(engine), &[], Intent::Execute(ana())).await.affected, Some(5));
}

async fn the_pool_recovers_after_a_restart(engine: Engine) {
    let mut server = PrivateServer::start(engine);
    let fresh = with_family(Fresh::empty_on(&server));
    let options = Options { connect_timeout: std::time::Duration::from_secs(3), ..Options::default() };
    let db = connect_with(fresh.url(), Policy::read_write(), options).await.unwrap();
    let read =
        async || db.query(one_parent(engine), &[7.into()]).await.map(|rows| rows.len()).map_err(|error| error.code());
    assert_eq!(tokio::join!(read(), read(), read()), (Ok(1), Ok(1), Ok(1)));
    let preview = db.preview(delete_first_five(engine), &[]).await.unwrap();
    server.restart();
    assert_eq!(db.execute(preview, ana()).await.unwrap().affected, Some(5));
    server.stop();
    assert_eq!(read().await, Err(ErrorCode::Connection));
    server.restart();
    assert_eq!(read().await, Ok(1));
}
