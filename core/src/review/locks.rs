//! PostgreSQL's table locks, as far as they hold up other work.

use crate::Lock;

/// Weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

impl Mode {
    pub const ALL: [Self; 5] =
        [Self::ShareUpdateExclusive, Self::Share, Self::ShareRowExclusive, Self::Exclusive, Self::AccessExclusive];

    pub fn name(self) -> &'static str {
        match self {
            Self::ShareUpdateExclusive => "SHARE UPDATE EXCLUSIVE",
            Self::Share => "SHARE",
            Self::ShareRowExclusive => "SHARE ROW EXCLUSIVE",
            Self::Exclusive => "EXCLUSIVE",
            Self::AccessExclusive => "ACCESS EXCLUSIVE",
        }
    }

    pub fn blocks(self) -> &'static str {
        match self {
            Self::ShareUpdateExclusive => "other schema changes",
            Self::Share | Self::ShareRowExclusive | Self::Exclusive => "writes",
            Self::AccessExclusive => "reads and writes",
        }
    }

    pub fn blocks_traffic(self) -> bool {
        self > Self::ShareUpdateExclusive
    }
}

impl From<Mode> for Lock {
    fn from(mode: Mode) -> Self {
        Self { mode: mode.name().into(), blocks: mode.blocks().into() }
    }
}
