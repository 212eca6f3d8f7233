//! What an operator permits.

mod data;
mod error;
mod tools;

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    data::{Access, Mask, Show, Tenancy, TenantRule},
    error::PolicyError,
    tools::{Argument, ArgumentType, ContextValue, RowRange, Tool},
};
use crate::{Decision, Tier};

/// What may run, on what, and within which limits. Every key is optional, and the default allows only reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Whether anything but reads can run.
    pub mode: Mode,
    /// A mutation of more rows than this is dangerous, and always needs approval.
    pub threshold: u64,
    /// Blocks the `wipe` and `admin` tiers. Without it, both need approval.
    pub strict: bool,
    /// Lets a person approve the `wipe` and `admin` tiers.
    pub allow_full_wipe: bool,
    /// Lets a person approve the `admin` tier.
    pub allow_admin: bool,
    /// How SQL parameters are written.
    pub placeholders: Placeholders,
    /// Overrides of the decision table.
    pub decisions: Decisions,
    /// Bounds on queries and results.
    pub limits: Limits,
    /// What can be named.
    pub access: Access,
    /// Whose rows are whose. Without it, nothing is filtered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenancy: Option<Tenancy>,
    /// Writes that the operator wrote, by name.
    pub tools: BTreeMap<String, Tool>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            mode: Mode::ReadOnly,
            threshold: 50,
            strict: true,
            allow_full_wipe: false,
            allow_admin: false,
            placeholders: Placeholders::Native,
            decisions: Decisions::default(),
            limits: Limits::default(),
            access: Access::default(),
            tenancy: None,
            tools: BTreeMap::new(),
        }
    }
}

impl Policy {
    /// The default policy in read-write mode, where writes need approval.
    pub fn read_write() -> Self {
        Self { mode: Mode::ReadWrite, ..Self::default() }
    }

    /// Whether it has data rules: something is closed, masked or filtered by tenant.
    pub fn restricts_data(&self) -> bool {
        self.access.restricts_data() || self.tenancy.is_some()
    }

    /// The decision table: what this policy says about a tier, before access rules and counts.
    pub fn decision(&self, tier: Tier) -> Decision {
        let locked = |unlocked: bool| if unlocked { Decision::Confirm } else { Decision::Block };
        let unlocks_both = !self.strict || self.allow_full_wipe;
        let usual = match tier {
            Tier::Read => Decision::Allow,
            Tier::Forbidden | Tier::Invalid => return Decision::Block,
            _ if self.mode == Mode::ReadOnly => return Decision::Block,
            Tier::Write | Tier::Structural | Tier::Mutation | Tier::Destructive => Decision::Confirm,
            Tier::Wipe => locked(unlocks_both),
            Tier::Admin => locked(unlocks_both || self.allow_admin),
        };
        self.decisions.get(tier).unwrap_or(usual).max(most_permissive(tier))
    }
}

pub(crate) fn most_permissive(tier: Tier) -> Decision {
    match tier {
        Tier::Read | Tier::Write | Tier::Structural | Tier::Mutation => Decision::Allow,
        Tier::Destructive | Tier::Wipe | Tier::Admin => Decision::Confirm,
        Tier::Forbidden | Tier::Invalid => Decision::Block,
    }
}

/// Whether anything but reads can run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Only reads, and the policy's own tools.
    #[default]
    ReadOnly,
    /// Writes too, as the decision table says.
    ReadWrite,
}

/// How SQL parameters are written, named as in Python's DB-API. Rewrites and counts keep the style.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Placeholders {
    /// The engine's own: `$1`, `?`, SQLite's `:name`.
    #[default]
    Native,
    /// `%s` or `%(name)s`, with `%%` for a percent sign, as in psycopg and PyMySQL.
    #[serde(alias = "format")]
    Pyformat,
    /// `:name`, as in SQLAlchemy's `text()`.
    Named,
}

/// A decision for each tier, in place of the table's. From `destructive` on, `allow` is an error.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "each field is named for its tier")]
pub struct Decisions {
    pub read: Option<Decision>,
    pub write: Option<Decision>,
    pub structural: Option<Decision>,
    pub mutation: Option<Decision>,
    pub destructive: Option<Decision>,
    pub wipe: Option<Decision>,
    pub admin: Option<Decision>,
    pub forbidden: Option<Decision>,
    pub invalid: Option<Decision>,
}

impl Decisions {
    pub(crate) fn get(&self, tier: Tier) -> Option<Decision> {
        match tier {
            Tier::Read => self.read,
            Tier::Write => self.write,
            Tier::Structural => self.structural,
            Tier::Mutation => self.mutation,
            Tier::Destructive => self.destructive,
            Tier::Wipe => self.wipe,
            Tier::Admin => self.admin,
            Tier::Forbidden => self.forbidden,
            Tier::Invalid => self.invalid,
        }
    }
}

/// Bounds on queries and results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The rows that a read with no limit gets. `max_rows` caps it.
    pub default_rows: u64,
    /// The most rows that any read gets.
    pub max_rows: u64,
    /// The most bytes in one result.
    pub max_bytes: u64,
    /// The longest query, in bytes.
    pub max_query_bytes: usize,
    /// How long a statement may run.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub timeout: Duration,
    /// How long a statement may wait for a lock.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub lock_timeout: Duration,
    /// How long approved DDL and maintenance may run.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub ddl_timeout: Duration,
    /// The highest planner's estimate that may run.
    pub max_cost: Option<f64>,
    /// The most rows that a write can be pinned to, and undone for.
    pub pinned_rows: u64,
    /// How many rows triggers may update or delete for each previewed row.
    pub trigger_rows: u64,
    /// How long a preview can be approved.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub preview_for: Duration,
    /// How long the rows that an undo needs are kept.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub undo_for: Duration,
    /// The most that one requester changes with no approval. There is no such bound unless it is set.
    pub unasked: Option<Budget>,
}

/// A number of rows in a stretch of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// The rows.
    pub rows: u64,
    /// The stretch, which ends now.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub per: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            default_rows: 100,
            max_rows: 1000,
            max_bytes: 1 << 20,
            max_query_bytes: 1 << 20,
            timeout: Duration::from_secs(30),
            lock_timeout: Duration::from_secs(1),
            ddl_timeout: Duration::from_secs(3600),
            max_cost: None,
            pinned_rows: 100_000,
            trigger_rows: 10,
            preview_for: Duration::from_secs(86_400),
            undo_for: Duration::from_secs(7 * 86_400),
            unasked: None,
        }
    }
}

mod duration {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(*duration))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        let duration = String::deserialize(deserializer).ok().and_then(|text| humantime::parse_duration(&text).ok());
        duration.ok_or_else(|| D::Error::custom("expected a time with its unit, such as \"30s\" or \"500ms\""))
    }
}
