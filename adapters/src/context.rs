//! Who is asking.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

/// Who is asking. It comes from the host, never from the model.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Context {
    /// The person or service on whose behalf the call is made.
    pub requester: Option<String>,
    /// Their tenant. Where the policy has `tenancy`, only its rows can be reached.
    #[serde(deserialize_with = "tenant")]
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
    #[serde(deserialize_with = "settings")]
    pub settings: BTreeMap<String, String>,
    /// They are a person who may see masked values.
    pub unmasked: bool,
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
            unmasked: self.unmasked || base.unmasked,
        }
    }
}

/// Text, or a whole number that stands for its digits, as many hosts have for a tenant.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text or a whole number")]
enum Scalar {
    Text(String),
    Signed(i64),
    Unsigned(u64),
}

impl From<Scalar> for String {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Text(text) => text,
            Scalar::Signed(number) => number.to_string(),
            Scalar::Unsigned(number) => number.to_string(),
        }
    }
}

fn tenant<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Scalar>::deserialize(deserializer)?.map(String::from))
}

fn settings<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let settings = BTreeMap::<String, Scalar>::deserialize(deserializer)?;
    Ok(settings.into_iter().map(|(name, value)| (name, value.into())).collect())
}
