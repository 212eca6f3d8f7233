//! How risky an operation is, and what to do about it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The risk of an operation, from least to most. An operation takes the highest tier that any part of it reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Changes and locks nothing.
    Read,
    /// Adds rows, advances a sequence or locks rows.
    Write,
    /// Adds to the schema.
    Structural,
    /// Changes or removes the rows that a real filter selects.
    Mutation,
    /// Changes every row, or drops, empties, renames, retypes or replaces one object.
    Destructive,
    /// Destroys a database, several objects, or whatever depends on one.
    Wipe,
    /// Manages accounts, the server or stored code.
    Admin,
    /// Escapes the guard, or is not understood.
    Forbidden,
    /// Does not parse, is empty, or is past a limit.
    Invalid,
}

impl Tier {
    /// Every tier, in order.
    pub const ALL: [Self; 9] = [
        Self::Read,
        Self::Write,
        Self::Structural,
        Self::Mutation,
        Self::Destructive,
        Self::Wipe,
        Self::Admin,
        Self::Forbidden,
        Self::Invalid,
    ];

    /// The name that policies and JSON use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Structural => "structural",
            Self::Mutation => "mutation",
            Self::Destructive => "destructive",
            Self::Wipe => "wipe",
            Self::Admin => "admin",
            Self::Forbidden => "forbidden",
            Self::Invalid => "invalid",
        }
    }
}

/// What the policy says about an operation, from most to least permissive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    /// Run it.
    Allow,
    /// Run it once a person approves.
    Confirm,
    /// Do not run it.
    Block,
}

impl Decision {
    /// The name that policies and JSON use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Confirm => "confirm",
            Self::Block => "block",
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
