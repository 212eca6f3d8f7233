//! What a check needs besides the text, the policy and the catalog.

use std::time::SystemTime;

use bson::Bson;

/// What the host knows about the one who asks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caller {
    /// Whose rows they may reach, where the policy has `tenancy`.
    pub tenant: Option<String>,
    /// They are a person who may see masked values.
    pub unmasked: bool,
    /// The host streams every row of a read, so no limit is added or lowered.
    pub all_rows: bool,
}

/// What a MongoDB operation may need besides its text. SQL needs neither.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs<'a> {
    /// The time that `new Date()` and `Date.now()` stand for. Without it they are invalid.
    pub now: Option<SystemTime>,
    /// The values for `{"$param": n}`. Without them the placeholders stay in the verdict's queries.
    pub params: Option<&'a [Bson]>,
}
