//! `sandal-db serve --demo`: a shop with two tenants, and writes that wait for a person.

use std::net::TcpListener;
use std::path::Path;

use sandal_adapters::{Context, Ledger, Options, Policy, WriteRequest};
use serde_json::json;

use super::demo;
use super::serve::{Surroundings, serve};
use crate::args::Shared;
use crate::failure::{Exit, Failure, Result};
use crate::render::screen::{self, BOLD, CYAN, paint};
use crate::target;

/// Gives the shop two brands, which share their products.
const TENANTS: &str = "
    ALTER TABLE customers ADD COLUMN tenant_id INTEGER NOT NULL DEFAULT 1;
    UPDATE customers SET tenant_id = 2 WHERE id > 150";

const POLICY: &str = r#"
mode = "read-write"

[access.masks]
"customers.email" = { show = "token", lookup = true }

[tenancy]
column = "tenant_id"
shared = ["products"]

[tenancy.tables]
orders = { via = "customer_id" }
order_items = { via = "order_id" }
"#;

const SETTINGS: &str = r#"
ledger = "ledger.db"
connections.shop = { url = "shop.db", policy = "shop.toml" }
users.agent-1 = { token = "env:AGENT_1", tenant = 1 }
users.agent-2 = { token = "env:AGENT_2", tenant = 2 }
users.you = { token = "env:APPROVER", approves = true }
"#;

/// Each tenant's request, with its agent's reason.
const REQUESTS: [(&str, &str, &str); 2] = [
    (
        "1",
        "UPDATE orders SET status = 'paid' WHERE status = 'pending' AND id < 60",
        "The payment provider has confirmed these orders.",
    ),
    (
        "2",
        "DELETE FROM orders WHERE status = 'void' AND id < 500",
        "These were cancelled at checkout, and clutter the report.",
    ),
];

pub fn run(shared: &Shared) -> Result<Exit> {
    let folder = tempfile::Builder::new().prefix("sandal-demo-").tempdir()?;
    let shop = folder.path().join("shop.db");
    demo::write_unguarded(&shop, &format!("{};{TENANTS}", demo::SHOP))?;
    std::fs::write(folder.path().join("shop.toml"), POLICY)?;
    park_requests(&shop, &folder.path().join("ledger.db"))?;

    let port = if TcpListener::bind("127.0.0.1:8321").is_ok() { 8321 } else { 0 };
    let config = toml::from_str(&format!("listen = \"127.0.0.1:{port}\"{SETTINGS}")).map_err(Failure::usage)?;
    let token = || uuid::Uuid::new_v4().simple().to_string();
    let (first, second) = (token(), token());
    let variables = vec![("AGENT_1", first.clone()), ("AGENT_2", second.clone()), ("APPROVER", token())];
    serve(&config, &Surroundings { folder: folder.path(), shared, variables }, |server| {
        let url = format!("{}/mcp", server.url());
        let agent =
            |token| json!({"type": "http", "url": url, "headers": {"Authorization": format!("Bearer {token}")}});
        screen::say("A shop with two tenants. Each has an agent, whose write waits for your approval.\n")?;
        screen::say(paint(BOLD, "Open the approval page:"))?;
        screen::say(format_args!("{}\n", paint(CYAN, server.sign_in_link("you")?)))?;
        screen::say(paint(BOLD, "Give your MCP client this configuration:"))?;
        screen::say(format_args!("{:#}\n", json!({"mcpServers": {"sandal": agent(&first)}})))?;
        screen::say(format_args!(
            "The second tenant's token is {second}. Ctrl-C ends the demo, and throws its shop away."
        ))
    })
}

fn park_requests(shop: &Path, ledger: &Path) -> Result<()> {
    let options = Options { ledger: Some(Ledger::at(&ledger.display().to_string())?), ..Options::default() };
    let policy = Policy::from_toml(POLICY).map_err(Failure::usage)?;
    target::using(&shop.display().to_string(), policy, options, |database, waiter| {
        waiter.quietly(async {
            for (tenant, query, reason) in REQUESTS {
                let (requester, tenant) = (Some(format!("agent-{tenant}")), Some(tenant.to_owned()));
                let agent = database.with_context(Context { requester, tenant, ..Context::default() });
                let request = WriteRequest { reason: Some(reason.to_owned()), ..WriteRequest::new(query, &[]) };
                agent.park(&agent.preview_write(request).await?).await?;
            }
            Ok(())
        })?
    })
}
