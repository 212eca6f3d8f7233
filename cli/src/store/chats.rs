//! Chats: `~/.sandal/chats/chat-<epoch ms>.json`.

use std::cmp::Reverse;
use std::fs;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use sandal_adapters::Dialect;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::failure::{Failure, Result};
use crate::secrets::Secrets;

const TITLE_LENGTH: usize = 45;

/// Keys from other releases are kept as they are, here and in each message.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chat {
    pub id: String,
    #[serde(default)]
    pub title: String,
    #[serde(default)]
    created_at: u64,
    #[serde(default)]
    pub updated_at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    db_url: Option<String>,
    #[serde(default)]
    pub messages: Vec<Message>,
    #[serde(flatten)]
    other: Map<String, Value>,
    /// Where it is stored. A new chat has no file until its first message.
    #[serde(skip)]
    path: Option<PathBuf>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub role: String,
    #[serde(default)]
    pub content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub params: Option<Value>,
    /// The query's language, since a chat can move between databases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dialect: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row_count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_sample: Option<Value>,
    #[serde(default)]
    pub timestamp: u64,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Message {
    pub fn new(role: &str, content: impl Into<String>) -> Self {
        Self { role: role.to_owned(), content: content.into(), timestamp: now(), ..Self::default() }
    }

    /// The message as it may be kept, shown or sent. Earlier releases stored some secrets, so stored ones need this too.
    pub fn masked(&self, secrets: &Secrets) -> Self {
        let mut masked = self.clone();
        let dialect = self.dialect.as_deref().and_then(|name| name.parse().ok()).unwrap_or(Dialect::Postgres);
        masked.content = secrets.mask_entry(dialect, &self.content);
        if let Some(query) = &self.query {
            masked.query = Some(secrets.mask_query(dialect, query));
            masked.params = masked.params.map(|params| secrets.mask_params(query, params));
        }
        masked.result_sample.iter_mut().for_each(|sample| secrets.mask_json(sample));
        masked
    }

    pub fn is_user(&self) -> bool {
        self.role == "user"
    }
}

/// Milliseconds since the epoch.
pub fn now() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    elapsed.as_millis().try_into().unwrap_or(u64::MAX)
}

fn folder() -> Result<PathBuf> {
    Ok(super::folder()?.join("chats"))
}

impl Chat {
    /// Every stored chat, most recent first, and a fault for each file that does not parse.
    pub fn all() -> Result<(Vec<Self>, Vec<Failure>)> {
        let (mut chats, mut faults) = (Vec::new(), Vec::new());
        let paths = fs::read_dir(folder()?).into_iter().flatten().flatten().map(|entry| entry.path());
        for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "json")) {
            match super::load::<Self>(&path) {
                Ok(chat) => chats.extend(chat.map(|chat| Self { path: Some(path), ..chat })),
                Err(fault) => faults.push(fault),
            }
        }
        chats.sort_by_key(|chat| Reverse((chat.updated_at, chat.created_at)));
        Ok((chats, faults))
    }

    /// Adds one exchange. `database` is the masked URL that it ran on. If saving fails, the memory still has it.
    pub fn append(&mut self, exchange: &[Message], database: &str) -> Result<()> {
        self.change(|chat| {
            if let Some(first) = exchange.first().filter(|_| chat.messages.is_empty()) {
                chat.title = first.content.chars().take(TITLE_LENGTH).collect();
            }
            chat.db_url = Some(database.to_owned());
            chat.messages.extend_from_slice(exchange);
        })
    }

    pub fn clear(&mut self) -> Result<()> {
        if self.path.is_none() {
            self.messages.clear();
            return Ok(());
        }
        self.change(|chat| {
            chat.messages.clear();
            chat.db_url = None;
        })
    }

    /// Applies the change to the stored copy too, which another shell may have added to.
    fn change(&mut self, change: impl Fn(&mut Self)) -> Result<()> {
        change(self);
        self.updated_at = now();
        let Some(path) = self.path.clone() else { return self.create() };
        let saved = super::update(&path, |stored: Option<Self>| {
            let Some(mut stored) = stored else { return Ok(self.clone()) };
            change(&mut stored);
            Ok(Self { updated_at: self.updated_at, ..stored })
        })?;
        *self = Self { path: Some(path), ..saved };
        Ok(())
    }

    fn create(&mut self) -> Result<()> {
        let folder = folder()?;
        let file = |stamp: u64| folder.join(format!("chat-{stamp}.json"));
        let _lock = super::lock(&file(self.updated_at))?;
        self.created_at = self.updated_at;
        while file(self.created_at).exists() {
            self.created_at += 1;
        }
        self.id = format!("chat-{}", self.created_at);
        super::replace(&file(self.created_at), self)?;
        self.path = Some(file(self.created_at));
        Ok(())
    }
}
