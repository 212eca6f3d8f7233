//! Credentials that were ended before their time, such as a session whose holder signed out.

use std::time::Duration;

use super::store::Access;
use super::{Ledger, later, now, number};
use crate::Result;

impl Ledger {
    /// Records that the credential with this id no longer holds. `lifetime` is the longest that it could still be shown.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be written.
    pub async fn revoke(&self, id: &str, lifetime: Duration) -> Result<()> {
        let text = "INSERT INTO sandal_ledger_revoked VALUES ($1, $2) ON CONFLICT DO NOTHING";
        let params = vec![id.into(), number(later(now(), lifetime))];
        self.run(vec![(text.to_owned(), params)], Access::Durable).await.map(drop)
    }

    /// Whether any process that shares this ledger has [revoked](Self::revoke) the id.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn is_revoked(&self, id: &str) -> Result<bool> {
        let text = "SELECT count(*) FROM sandal_ledger_revoked WHERE id = $1";
        Ok(self.number((text.to_owned(), vec![id.into()])).await? > 0)
    }
}
