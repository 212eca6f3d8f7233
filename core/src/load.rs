//! Reads a policy from TOML or JSON, and says where a bad one is wrong.

use std::{ops::Range, time::Duration};

use serde_json::Value;
use toml::de::{DeTable, DeValue};

use crate::{Mode, Policy, PolicyError, Tier, finding::excerpt, policy::most_permissive, tool};

impl Policy {
    /// Reads and validates a policy file's text.
    pub fn from_toml(text: &str) -> Result<Self, PolicyError> {
        Self::from_toml_with_mode(text, Mode::ReadOnly)
    }

    /// The same as [`from_toml`](Self::from_toml), with the mode to take if the text names none.
    pub fn from_toml_with_mode(text: &str, mode: Mode) -> Result<Self, PolicyError> {
        let line = |offset: usize| text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        let mut keys = Vec::new();
        list_keys(DeTable::parse_recoverable(text).0.get_ref(), "", &mut keys);
        let mut policy: Self = toml::from_str(text).map_err(|error| {
            let offset = error.span().map(|span| span.start);
            let key = offset.and_then(|offset| keys.iter().rev().find(|(_, span)| span.contains(&offset)));
            PolicyError {
                line: offset.map(line),
                key: key.map(|(key, _)| excerpt(key)),
                message: reword(error.message()),
            }
        })?;
        if !keys.iter().any(|(key, _)| key == "mode") {
            policy.mode = mode;
        }
        policy.validate().map_err(|error| {
            let written = keys.iter().find(|(key, _)| Some(key) == error.key.as_ref());
            PolicyError { line: written.map(|(_, span)| line(span.start)), ..error }
        })?;
        Ok(policy)
    }

    /// Reads and validates a policy with the file's keys from a JSON object, in which null means unset.
    pub fn from_json(mut value: Value) -> Result<Self, PolicyError> {
        drop_nulls(&mut value);
        let text = toml::to_string(&value).map_err(|error| PolicyError {
            line: None,
            key: None,
            message: format!("not a policy: {error}"),
        })?;
        Self::from_toml(&text).map_err(|error| PolicyError { line: None, ..error })
    }

    /// Checks a policy that was built in code. Loading does this already.
    pub fn validate(&self) -> Result<(), PolicyError> {
        for tier in Tier::ALL {
            if let Some(decision) = self.decisions.get(tier).filter(|decision| *decision < most_permissive(tier)) {
                let message = format!("this tier can never be `{decision}`; use `{}`", most_permissive(tier));
                return Err(PolicyError::at(&format!("decisions.{tier}"), message));
            }
        }
        let limits = &self.limits;
        let counts = [
            ("limits.default_rows", limits.default_rows),
            ("limits.max_rows", limits.max_rows),
            ("limits.max_bytes", limits.max_bytes),
            ("limits.max_query_bytes", limits.max_query_bytes as u64),
        ];
        if let Some((key, _)) = counts.iter().find(|(_, count)| !(1..1 << 53).contains(count)) {
            return Err(PolicyError::at(key, "must be at least 1, and below 2^53"));
        }
        // Engines take whole milliseconds in 32 bits, and read 0 as no timeout.
        let enforceable = Duration::from_millis(1)..=Duration::from_secs(24 * 86_400);
        let times = [
            ("limits.timeout", limits.timeout),
            ("limits.lock_timeout", limits.lock_timeout),
            ("limits.ddl_timeout", limits.ddl_timeout),
        ];
        if let Some((key, _)) = times.iter().find(|(_, time)| !enforceable.contains(time)) {
            return Err(PolicyError::at(key, "must be between 1ms and 24 days"));
        }
        let periods = [
            ("limits.preview_for", Some(limits.preview_for)),
            ("limits.undo_for", Some(limits.undo_for)),
            ("limits.unasked.per", limits.unasked.map(|budget| budget.per)),
        ];
        let keepable = Duration::from_millis(1)..=Duration::from_secs(3653 * 86_400);
        if let Some((key, _)) = periods.iter().find(|(_, time)| time.is_some_and(|time| !keepable.contains(&time))) {
            return Err(PolicyError::at(key, "must be between 1ms and 10 years"));
        }
        if limits.max_cost.is_some_and(|cost| !(cost.is_finite() && cost > 0.0)) {
            return Err(PolicyError::at("limits.max_cost", "must be a positive number"));
        }
        self.validate_patterns()?;
        self.tools.iter().try_for_each(|(name, declared)| tool::validate(declared, name, self, declared.dialect))
    }

    /// A deny pattern that can match nothing would silently leave its data open.
    fn validate_patterns(&self) -> Result<(), PolicyError> {
        let access = &self.access;
        let masked: Vec<_> = access.masks.keys().cloned().collect();
        let tenancy = self.tenancy.clone().unwrap_or_default();
        let ruled: Vec<_> = tenancy.tables.keys().cloned().collect();
        let is_word =
            |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if tenancy.setting.as_ref().is_some_and(|name| !name.contains('.') || !name.split('.').all(is_word)) {
            return Err(PolicyError::at("tenancy.setting", "must be a name with a dot in it, such as `app.tenant`"));
        }
        let lists = [
            ("access.masks", masked.as_slice()),
            ("access.write_tables", access.write_tables.as_deref().unwrap_or_default()),
            ("tenancy.column", tenancy.column.as_slice()),
            ("tenancy.shared", &tenancy.shared),
            ("tenancy.tables", &ruled),
            ("access.schemas", access.schemas.as_deref().unwrap_or_default()),
            ("access.tables", access.tables.as_deref().unwrap_or_default()),
            ("access.deny_tables", &access.deny_tables),
            ("access.deny_columns", &access.deny_columns),
            ("access.functions", &access.functions),
        ];
        let malformed =
            |part: &str| part.is_empty() || part.trim() != part || part.contains(['"', '`', '\'', ',', '[']);
        for (key, patterns) in lists {
            if let Some(pattern) = patterns.iter().find(|pattern| pattern.split('.').any(malformed)) {
                let message = format!("`{}` is not one name without quotes or stray spaces", excerpt(pattern));
                return Err(PolicyError::at(key, message));
            }
        }
        Ok(())
    }
}

/// Lists each key's path with the range of the key and then of its value, parents first.
fn list_keys(table: &DeTable<'_>, prefix: &str, keys: &mut Vec<(String, Range<usize>)>) {
    for (key, value) in table {
        let path = format!("{prefix}{}", key.get_ref());
        keys.extend([(path.clone(), key.span()), (path.clone(), value.span())]);
        if let DeValue::Table(inner) = value.get_ref() {
            list_keys(inner, &format!("{path}."), keys);
        }
    }
}

/// Turns serde's "unknown field `a`, expected one of `b`, `c`" into a message that names the nearest.
fn reword(message: &str) -> String {
    let kind = match message.split('`').next() {
        Some("unknown field ") => "key",
        Some("unknown variant ") => "value",
        _ => return excerpt(message),
    };
    let mut names = message.split('`').skip(1).step_by(2);
    let written = names.next().unwrap_or_default();
    let lower = written.to_lowercase();
    let closeness =
        |name: &str| strsim::jaro_winkler(&lower, name) + strsim::normalized_damerau_levenshtein(&lower, name);
    match names.max_by(|a, b| closeness(a).total_cmp(&closeness(b))) {
        Some(nearest) => format!("unknown {kind} `{}`; did you mean `{nearest}`?", excerpt(written)),
        None => excerpt(message),
    }
}

fn drop_nulls(value: &mut Value) {
    if let Value::Object(object) = value {
        object.retain(|_, value| !value.is_null());
        object.values_mut().for_each(drop_nulls);
    }
}
