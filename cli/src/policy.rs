//! The policy that a command runs under: a file, then the flags over it.

use std::path::Path;

use sandal_adapters::{Mode, Policy};

use crate::args::{ModeArg, Shared};
use crate::failure::{Failure, Result};
use crate::input;

impl Shared {
    /// `mode` is the command's own, for when neither the file nor a flag names one.
    pub fn policy(&self, mode: Mode) -> Result<Policy> {
        self.policy_from(self.policy.as_deref(), mode)
    }

    pub fn policy_from(&self, file: Option<&Path>, mode: Mode) -> Result<Policy> {
        let policy = match file {
            Some(path) => {
                let text = input::read_file(path).map_err(|error| input::unreadable(path, &error))?;
                Policy::from_toml_with_mode(&text, mode)
                    .map_err(|error| Failure::usage(format_args!("`{}`: {error}", path.display())))?
            }
            None => Policy { mode, ..Policy::default() },
        };
        Ok(self.overriding(policy))
    }

    /// The policy with the flags over it.
    pub fn overriding(&self, mut policy: Policy) -> Policy {
        policy.mode = match self.mode {
            Some(ModeArg::ReadOnly) => Mode::ReadOnly,
            Some(ModeArg::ReadWrite) => Mode::ReadWrite,
            None => policy.mode,
        };
        policy.threshold = self.threshold.unwrap_or(policy.threshold);
        policy.strict = (policy.strict || self.strict) && !self.no_strict;
        policy.allow_full_wipe |= self.allow_full_wipe;
        policy.allow_admin |= self.allow_admin;
        if let Some(rows) = self.max_rows {
            (policy.limits.default_rows, policy.limits.max_rows) = (rows, rows);
        }
        if let Some(timeout) = self.timeout {
            (policy.limits.timeout, policy.limits.ddl_timeout) = (timeout, timeout);
        }
        let unlocks = self.no_strict || self.allow_full_wipe || self.allow_admin;
        if unlocks && policy.mode == Mode::ReadOnly {
            crate::render::screen::aside("note: the unlock flags have no effect without `--mode read-write`");
        }
        policy
    }
}
