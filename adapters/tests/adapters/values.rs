//! Values come back exact, and parameters arrive as the types that the server infers.

use sandal_adapters::Value;
use serde_json::json;

use crate::support::*;

on!([Mysql, Mysql8, Mariadb]: a_parameter_does_not_take_an_earlier_ones_type, a_float_with_decimals_is_rounded_as_its_client_does);
on!([Sqlite]: a_decimal_is_a_number_and_keeps_its_digits);
on!([Postgres]: a_list_is_an_array_of_its_type);
on!([Postgres, Postgres12, Pgbouncer]: postgres_types, postgres_parameters, a_postgres_parameter_keeps_its_type_where_it_can);
on!([Postgres]: extension_types);
on!([Mysql, Mysql8, Mariadb]: mysql_types, a_mysql_parameter_keeps_its_type);
on!([Sqlite]: sqlite_types);
on!([Mongodb]: mongodb_types);

async fn postgres_types(engine: Engine) {
    let fresh = Fresh::empty(engine);
    // A database's own defaults must not change what comes back, or how the text is read.
    fresh.execute("CREATE TYPE mood AS ENUM ('sad', 'so, so'); CREATE DOMAIN age AS int");
    for setting in [
        "timezone = 'Asia/Tokyo'",
        "datestyle = 'German'",
        "bytea_output = 'escape'",
        "extra_float_digits = -3",
        "standard_conforming_strings = off",
    ] {
        fresh.execute(&format!("ALTER DATABASE {} SET {setting}", fresh.name()));
    }
    let db = open(&fresh, "").await;
    for (expression, type_name, expected) in [
        ("9007199254740993", "int8", json!("9007199254740993")),
        ("-9007199254740991", "int8", json!(-9_007_199_254_740_991_i64)),
        ("123456789012345678901234567890.10", "numeric", json!("123456789012345678901234567890.10")),
        ("0.1::float8 + 0.2", "float8", json!(0.300_000_000_000_000_04)),
        ("'-Infinity'::float4", "float4", json!("-Infinity")),
        ("timestamp '2024-02-29 23:59:59.000001'", "timestamp", json!("2024-02-29T23:59:59.000001")),
        ("timestamp 'infinity'", "timestamp", json!("infinity")),
        ("date '0044-03-15 BC'", "date", json!("0044-03-15 BC")),
        ("interval '1 year 2 days 3.5 seconds'", "interval", json!("1 year 2 days 00:00:03.5")),
        (r"'\x00ff'::bytea", "bytea", json!(r"\x00ff")),
        (r"'a\'::text", "text", json!(r"a\")),
        ("ARRAY[[1, NULL], [3, 4]]", "_int4", json!([[1, null], [3, 4]])),
        (r#"ARRAY['NULL', 'a"b\', '', NULL]"#, "_text", json!(["NULL", "a\"b\\", "", null])),
        ("E'{\"a\":\\n[1]}'::json", "json", json!({"a": [1]})),
        ("'so, so'::mood", "mood", json!("so, so")),
        ("ARRAY['sad', 'so, so']::mood[]", "_mood", json!(["sad", "so, so"])),
        ("ARRAY[7]::age[]", "_age", json!([7])),
        ("'[1,5)'::int4range", "int4range", json!("[1,5)")),
        ("'=r/sandal'::aclitem", "aclitem", json!("=r/sandal")),
    ] {
        let rows = db.query(&format!("SELECT {expression} AS v, NULL AS v"), &[]).await.unwrap();
        assert_eq!((json(&rows.rows), rows.columns()[0].type_name.as_str()), (json!([[expected, null]]), type_name));
    }
    let rows =
        db.query("SELECT timestamptz '2024-01-01 00:00+00', '[1.000000000000000000001]'::jsonb", &[]).await.unwrap();
    let text = serde_json::to_string(&rows.rows).unwrap();
    assert!(text.contains("[1.000000000000000000001]"), "{text}");
    assert!(text.contains("2024-01-01T09:00:00+09:00") || text.contains("2024-01-01T00:00:00+00:00"), "{text}");
}

async fn postgres_parameters(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let query = "SELECT $1::int8 + 1, $2::date + 1, 2 = ANY ($3), $4::jsonb, $5::text[], length($6), $7::int, $8::text";
    let list = || Value::from(json!(["a\"", null]));
    let params = [
        "9007199254740993".into(),
        "2024-02-28".into(),
        json!([1, 2]).into(),
        list(),
        list(),
        vec![0_u8, 1].into(),
        Value::Null,
        "'; --".into(),
    ];
    let rows = open(&fresh, "").await.query(query, &params).await.unwrap();
    assert_eq!(
        json(&rows.rows),
        json!([["9007199254740994", "2024-02-29", true, ["a\"", null], ["a\"", null], 2, null, "'; --"]])
    );
}

async fn a_postgres_parameter_keeps_its_type_where_it_can(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE sales (id int PRIMARY KEY, cents int, zip text, day date, flag bool);
         INSERT INTO sales VALUES (1, 1999, '1011', '2020-01-01', false)",
    );
    let (db, noon) = (writable(&fresh).await, || Value::Timestamp("2020-01-01T12:00:00".into()));
    for (list, params, expected) in [
        ("cents / $1", vec![100.0.into()], json!([19.99])),
        (
            "round(cents / $1, 1), zip = $2, $3 < $4",
            vec![100.0.into(), 1011.into(), 9.into(), 10.into()],
            json!(["20.0", true, true]),
        ),
        ("day < $1, $2", vec![noon(), Value::Date("2020-01-02".into())], json!([true, "2020-01-02"])),
        ("day < $1", vec![Value::Timestamp("2019-12-31T23:00:00-05:00".into())], json!([true])),
        ("cents * $1, substr(zip, $2)", vec![Value::Decimal("0.10".into()), 2.0.into()], json!(["199.90", "011"])),
    ] {
        let rows = db.query(&format!("SELECT {list} FROM sales"), &params).await.unwrap();
        assert_eq!(json(&rows.rows)[0], expected, "{list}");
    }
    assert_eq!(
        db.query("SELECT cents + zip + $1 FROM sales", &[1.into()]).await.unwrap_err().sqlstate(),
        Some("42883")
    );
    let write = "UPDATE sales SET cents = cents / $1, flag = $2 WHERE zip = $3";
    db.execute(db.preview(write, &[100.0.into(), 1.into(), 1011.into()]).await.unwrap(), ana()).await.unwrap();
    assert_eq!(fresh.count("SELECT cents FROM sales WHERE flag"), 20);
}

async fn a_mysql_parameter_keeps_its_type(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let long = "123456789012345678901234567890.5";
    let params = [
        Value::Decimal("0.1".into()),
        Value::Decimal(long.into()),
        Value::Decimal("-1.5E-3".into()),
        Value::Date("2024-01-10".into()),
        Value::Timestamp("2024-01-10T01:02:03.000004".into()),
    ];
    let rows =
        open(&fresh, "").await.query("SELECT '?', ? + 0.2 = 0.3, ?, ?, ? > '2024-1-5', ?", &params).await.unwrap();
    assert_eq!(json(&rows.rows), json!([["?", 1, long, "-0.0015", 1, "2024-01-10T01:02:03.000004"]]));
}

async fn extension_types(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute("CREATE EXTENSION vector");
    let rows = open(&fresh, "")
        .await
        .query("SELECT $1::vector, l2_distance('[3,0]'::vector, '[0,4]')", &["[1,2.5]".into()])
        .await
        .unwrap();
    assert_eq!((json(&rows.rows), rows.columns()[0].type_name.as_str()), (json!([["[1,2.5]", 5.0]]), "vector"));
}

async fn mysql_types(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE t (a bigint unsigned, b decimal(40, 5), c float, d datetime(6), e date, f time(1), g varbinary(4),
             h enum('x', 'y'), i bit(9), j text CHARACTER SET utf8mb4, k year);
         INSERT INTO t VALUES (18446744073709551615, 123456789012345678901234567890.1, 0.1, '2024-02-29 23:59:59.000001',
             '2024-01-02', '-100:02:03.5', x'00ff', 'y', b'100000001', '🎁', 2024)",
    );
    let rows =
        open(&fresh, "").await.query("SELECT t.*, a FROM t WHERE a = ?", &[json!(u64::MAX).into()]).await.unwrap();
    let (most, decimal) = ("18446744073709551615", "123456789012345678901234567890.10000");
    let expected = json!([[
        most,
        decimal,
        0.1,
        "2024-02-29T23:59:59.000001",
        "2024-01-02",
        "-100:02:03.500000",
        r"\x00ff",
        "y",
        257,
        "🎁",
        2024,
        most
    ]]);
    assert_eq!((json(&rows.rows), rows.columns()[0].type_name.as_str()), (expected, "bigint unsigned"));
    let instant = [Value::Timestamp("1970-01-02T02:00:00+02:00".into())];
    let rows = open(&fresh, "").await.query("SELECT unix_timestamp(?) = 86400", &instant).await.unwrap();
    assert_eq!(json(&rows.rows), json!([[1]]));
}

async fn sqlite_types(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let query = "SELECT 9007199254740993 AS v, 0.1 AS v, x'00ff', CAST(x'ff' AS text), :name, 9e999";
    let rows = open(&fresh, "").await.query(query, &["🎁".into()]).await.unwrap();
    assert_eq!(json(&rows.rows), json!([["9007199254740993", 0.1, r"\x00ff", r"\xff", "🎁", "Infinity"]]));
}

async fn mongodb_types(engine: Engine) {
    let fresh = Fresh::empty(engine);
    let document = json!({
        "_id": {"$oid": "64a000000000000000000042"}, "long": {"$numberLong": "9007199254740993"},
        "price": {"$numberDecimal": "1.10"}, "at": {"$date": "2024-01-01T00:00:00Z"}, "list": [1, {"x": null}],
    });
    fresh.execute(&json!({"insert": "t", "documents": [document]}).to_string());
    let (db, query) = (open(&fresh, "").await, r#"db.t.find({_id: {"$param": 0}})"#);
    assert_eq!(json(&db.query(query, &[document["_id"].clone().into()]).await.unwrap().rows), json!([document]));
    let as_operator = db.query(query, &[json!({"$ne": null}).into()]).await;
    assert!(as_operator.is_err() || as_operator.is_ok_and(|rows| rows.is_empty()), "a parameter is never an operator");
}

async fn a_parameter_does_not_take_an_earlier_ones_type(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute("CREATE TABLE t (id int PRIMARY KEY, s varchar(9)); INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    let db = writable(&fresh).await;
    for (param, rows) in [(Value::from("a"), 1), (0.into(), 2), ("a".into(), 1)] {
        assert_eq!(db.query("SELECT id FROM t WHERE s = ?", &[param]).await.unwrap().rows.len(), rows);
    }
    for param in [Value::from(7), "007".into()] {
        db.execute(db.preview("UPDATE t SET s = ? WHERE id = 1", &[param]).await.unwrap(), ana()).await.unwrap();
    }
    assert_eq!(fresh.count("SELECT length(s) FROM t WHERE id = 1"), 3);
}

async fn a_float_with_decimals_is_rounded_as_its_client_does(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute("CREATE TABLE t (price float(7, 2)); INSERT INTO t VALUES (19.99), (5.10)");
    let query = "SELECT sum(price), max(price * 2), ? + 0, 1e0 / 8 FROM t";
    let rows = open(&fresh, "").await.query(query, &[0.0625.into()]).await.unwrap().rows;
    assert_eq!(json(&rows), json!([[25.09, 39.98, 0.0625, 0.125]]));
}

async fn a_decimal_is_a_number_and_keeps_its_digits(engine: Engine) {
    let fresh = Fresh::empty(engine);
    fresh.execute(
        "CREATE TABLE t (id int PRIMARY KEY, price real, exact text); INSERT INTO t (id, price) VALUES (1, 5), (2, 80)",
    );
    let (db, decimal) = (writable(&fresh).await, |digits: &str| Value::Decimal(digits.into()));
    let update = "UPDATE t SET exact = ? WHERE price * 2 < ?";
    let preview = db.preview(update, &[decimal("1.10"), decimal("20.00")]).await.unwrap();
    assert_eq!(db.execute(preview, ana()).await.unwrap().affected, Some(1));
    let rows = db.query("SELECT exact, 3 / ?1 FROM t WHERE exact = ?2", &[decimal("2.00"), decimal("1.10")]).await;
    assert_eq!(json(&rows.unwrap().rows), json!([["1.10", 1.5]]));
}

async fn a_list_is_an_array_of_its_type(engine: Engine) {
    let (fresh, list) = (Fresh::empty(engine), || Value::Array(vec![1.into(), 2.into()]));
    let db = open(&fresh, "").await;
    for (query, expected) in [
        ("SELECT $1, (SELECT sum(n) FROM unnest($2) n)", json!([[[1, 2], 3]])),
        ("SELECT '[1, 2, 3]'::jsonb @> $1, '2'::text = ANY ($2)", json!([[true, true]])),
    ] {
        assert_eq!(json(&db.query(query, &[list(), list()]).await.unwrap().rows), expected, "{query}");
    }
}
