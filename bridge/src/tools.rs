//! The agent tools over named connections, of which some may be served by a child process.

use std::collections::HashMap;
use std::sync::Mutex;

use sandal_adapters::Toolkit;

use crate::child::Remote;
use crate::reply::ToolDetails;
use crate::request::ToolRequest;
use crate::{Failure, Indexing, Reply, Result, answer, locked, parse};

pub(crate) struct Tools {
    /// It knows every connection, and opens none of those in `remotes`.
    pub toolkit: Toolkit,
    remotes: HashMap<String, Remote>,
    /// The connection of each call that waits for a person in a child, by its token.
    waiting: Mutex<HashMap<String, String>>,
}

impl Tools {
    pub fn new(toolkit: Toolkit, remotes: HashMap<String, Remote>) -> Self {
        Self { toolkit, remotes, waiting: Mutex::default() }
    }

    pub async fn answer(&self, json: String, indexing: Indexing) -> Result<Reply> {
        let request: ToolRequest = parse(&json).map_err(Failure::argument)?;
        if matches!(&request, ToolRequest::Call { name, .. } if name == "db_status") {
            return self.status(request, json, indexing).await;
        }
        let Some((connection, remote)) = self.remote_for(&request) else {
            return Ok(answer::from_tools(&self.toolkit, request, indexing).await);
        };
        let reply = remote.call_tool(connection.clone(), json).await?;
        if let Some(token) = &reply.token {
            locked(&self.waiting).insert(token.clone(), connection.clone());
        }
        Ok(reply)
    }

    /// A write may be in any connection's ledger, and a child's may be in its memory, so each is asked in turn.
    async fn status(&self, request: ToolRequest, json: String, indexing: Indexing) -> Result<Reply> {
        for (connection, remote) in &self.remotes {
            let reply = remote.call_tool(connection.clone(), json.clone()).await?;
            let details = reply.details.as_deref().and_then(|details| parse::<ToolDetails>(details).ok());
            if details.is_some_and(|details| !details.is_error) {
                return Ok(reply);
            }
        }
        Ok(answer::from_tools(&self.toolkit, request, indexing).await)
    }

    fn remote_for(&self, request: &ToolRequest) -> Option<(&String, &Remote)> {
        match request {
            _ if self.remotes.is_empty() => None,
            ToolRequest::Call { name, arguments } => {
                self.remotes.get_key_value(self.toolkit.connection_for(name, arguments)?)
            }
            ToolRequest::Resume { token, .. } => self.remotes.get_key_value(&locked(&self.waiting).remove(token)?),
        }
    }
}
