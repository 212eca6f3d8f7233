//! The MongoDB shop: 2,000 users, 200 products, 5,000 orders and 7,500 order items.
//!
//! Every date is in 2023 or 2024, so "older than 90 days" has the same answer on any later day.

use bson::oid::ObjectId;
use bson::{Binary, Bson, DateTime, Decimal128, Document, Uuid, doc};

use crate::Plain;

const USERS: &str = "64a0";
const PRODUCTS: &str = "64b0";
const ORDERS: &str = "64c0";
const ITEMS: &str = "64d0";
const YEAR_2023: i64 = 1_672_531_200_000;
const YEAR_2024: i64 = 1_704_067_200_000;
const NAMES: [&str; 7] = ["Ada", "ada", "Bruno", "Chloé", "Chloe", "Dara O'Neil", "Emil"];
const NOTES: [&str; 6] = [
    "please delete my account",
    "drop at door; ring twice",
    "C:\\temp\\",
    "$where",
    "see http://127.0.0.1/help // or call",
    "db.users.drop()",
];

/// Number 42 of the users is `64a000000000000000000042`.
fn id(prefix: &str, n: i32) -> ObjectId {
    ObjectId::parse_str(format!("{prefix}{n:020}")).expect("24 digits")
}

fn minutes_after(start: i64, minutes: i32) -> DateTime {
    DateTime::from_millis(start + i64::from(minutes) * 60_000)
}

/// Leaves out the fields that have no value.
fn with<const N: usize>(mut document: Document, optional: [(&str, Option<Bson>); N]) -> Document {
    document.extend(optional.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    document
}

fn user(n: i32) -> Document {
    let index = n as usize;
    let created = minutes_after(YEAR_2023, 240 * n);
    let day = &created.try_to_rfc3339_string().expect("a date in range")[..10];
    let token = Uuid::parse_str(format!("00000000-0000-4000-8000-{n:012}")).expect("a UUID");
    let always = doc! {
        "_id": id(USERS, n),
        "n": n,
        "email": format!("user{n}@example.test"),
        "name": NAMES[index % 7],
        "status": if n % 25 == 0 { "banned" } else if n % 4 == 0 { "dormant" } else { "active" },
        // No double can hold it.
        "external_id": 9_007_199_254_740_991 + 2 * i64::from(n),
        // Strings that look like an ObjectId and a date.
        "legacy_ref": format!("5f00{n:020}"),
        "signup_text": format!("{day}T00:00:00Z"),
        "token": Binary::from_uuid(token),
        "tags": (["new", "mail", "beta", "vip"][..index % 5].to_vec()),
        "is_deleted": n % 41 == 0,
        "created_at": created,
    };
    let country = ["DE", "de", "FR", "JP", "US"].get(index % 6);
    with(
        always,
        [
            ("age", if n % 22 == 0 { Some(Bson::Null) } else { (n % 11 > 0).then(|| (18 + n * 7 % 60).into()) }),
            ("address", country.map(|&country| doc! { "country": country, "zip": (n % 120).to_string() }.into())),
            ("notes", NOTES.get(index % 53).map(|&note| note.into())),
            ("last_login", (n % 9 > 0).then(|| minutes_after(YEAR_2024, n * 13 % 360 * 1440).into())),
        ],
    )
}

fn product(n: i32) -> Document {
    let cents = 199 + n * 137 % 9000;
    let always = doc! {
        "_id": id(PRODUCTS, n),
        "sku": format!("SKU-{n}"),
        "name": format!("Product {n}"),
        "category": (["books", "games", "tools", "garden"].get(n as usize % 5).copied()),
        "price": format!("{}.{:02}", cents / 100, cents % 100).parse::<Decimal128>().expect("a decimal"),
        "stock": n * 3 % 40,
        // Ordinary fields named like operators and commands.
        "where": format!("aisle {}", n % 9),
        "out": n * 3 % 40 == 0,
        "drop": n % 16 == 0,
        "function": if n % 12 == 0 { "spare" } else { "main" },
    };
    with(
        always,
        [
            ("limit", (n % 3 > 0).then(|| (n % 10).into())),
            ("update", (n % 8 == 0).then(|| "pending".into())),
            ("merge", (n % 8 == 0).then(|| doc! { "into": format!("SKU-{}", n - 1) }.into())),
        ],
    )
}

fn line(n: i32, k: i32) -> Document {
    doc! { "product_id": id(PRODUCTS, 1 + (n * 11 + k * 17) % 200), "quantity": 1 + (n + k) % 5 }
}

fn order(n: i32) -> Document {
    let statuses = [(13, "cancelled"), (7, "pending"), (2, "paid")];
    let always = doc! {
        "_id": id(ORDERS, n),
        "n": n,
        "user_id": (n % 97 > 0).then(|| id(USERS, 1 + n * 7 % 1500)),
        "status": statuses.iter().find(|(every, _)| n % every == 0).map_or("shipped", |(_, status)| status),
        "total_cents": 500 + n * 389 % 50000,
        "lines": (1..=n % 4).map(|k| line(n, k)).collect::<Vec<_>>(),
        "placed_at": minutes_after(YEAR_2024, 100 * n),
    };
    with(always, [("coupon", [Some("SPRING"), Some("WELCOME"), None].get(n as usize % 17).map(|&code| code.into()))])
}

fn items(n: i32) -> impl Iterator<Item = Document> {
    (1..=n % 4).map(move |k| {
        let mut item = doc! { "_id": id(ITEMS, n * 10 + k), "order_id": id(ORDERS, n) };
        item.extend(line(n, k));
        item
    })
}

pub(crate) fn load(database: &Plain) {
    let commands = [
        doc! { "createIndexes": "users", "indexes": [
            { "key": { "email": 1 }, "name": "email_1", "unique": true },
            { "key": { "notes": "text" }, "name": "notes_text" },
        ] },
        doc! { "createIndexes": "orders", "indexes": [
            { "key": { "user_id": 1 }, "name": "user_id_1" },
            { "key": { "coupon": 1 }, "name": "coupon_1", "sparse": true },
        ] },
        doc! { "createIndexes": "order_items", "indexes": [{ "key": { "order_id": 1 }, "name": "order_id_1" }] },
        doc! { "insert": "users", "documents": (1..=2000).map(user).collect::<Vec<_>>() },
        doc! { "insert": "products", "documents": (1..=200).map(product).collect::<Vec<_>>() },
        doc! { "insert": "orders", "documents": (1..=5000).map(order).collect::<Vec<_>>() },
        doc! { "insert": "order_items", "documents": (1..=5000).flat_map(items).collect::<Vec<_>>() },
    ];
    for command in commands {
        database.command(command).expect("the shop loads");
    }
}
