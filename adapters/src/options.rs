//! What the host decides: once for a database, and for each call.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Audit;

/// How a [`Database`](crate::Database) connects and records.
#[derive(Debug, Clone)]
pub struct Options {
    /// Where audit records go. The default is nowhere.
    pub audit: Option<Audit>,
    /// The most connections open at once. The default is 10.
    pub pool_size: usize,
    /// How long opening a connection may take, unless the URL says. The default is 10 seconds.
    pub connect_timeout: Duration,
    /// How long the schema and the catalog are cached. The default is a minute.
    pub schema_ttl: Duration,
    /// The context of calls that are given no other.
    pub context: Context,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            audit: None,
            pool_size: 10,
            connect_timeout: Duration::from_secs(10),
            schema_ttl: Duration::from_secs(60),
            context: Context::default(),
        }
    }
}

/// Who is asking. It comes from the host, never from the model.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Context {
    /// The person or service on whose behalf the call is made.
    pub requester: Option<String>,
    /// Their tenant.
    pub tenant: Option<String>,
    /// The tool or command that makes the call.
    pub tool: Option<String>,
    /// The name that the calling program gives itself, such as an MCP client's. Nothing but the audit log uses it.
    pub client: Option<String>,
    /// The model that wrote the query.
    pub model: Option<String>,
    /// The version of the prompt that it was given.
    pub prompt_version: Option<String>,
    /// The version of the host's tool contract. Audit records default it to Sandal's version.
    pub contract_version: Option<String>,
    /// The id of the host's trace or request, which ties audit records to its own logs.
    pub trace_id: Option<String>,
    /// A PostgreSQL role to take for this transaction only. Other engines refuse a call that names one.
    pub role: Option<String>,
    /// PostgreSQL settings for this transaction only, such as the `app.tenant_id` of a row-level security policy.
    pub settings: BTreeMap<String, String>,
}

impl Context {
    /// This context, with whatever it leaves unset taken from `base`.
    pub(crate) fn over(self, base: &Self) -> Self {
        let or = |own: Option<String>, base: &Option<String>| own.or_else(|| base.clone());
        Self {
            requester: or(self.requester, &base.requester),
            tenant: or(self.tenant, &base.tenant),
            tool: or(self.tool, &base.tool),
            client: or(self.client, &base.client),
            model: or(self.model, &base.model),
            prompt_version: or(self.prompt_version, &base.prompt_version),
            contract_version: or(self.contract_version, &base.contract_version),
            trace_id: or(self.trace_id, &base.trace_id),
            role: or(self.role, &base.role),
            settings: base.settings.clone().into_iter().chain(self.settings).collect(),
        }
    }
}
