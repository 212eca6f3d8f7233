//! Line history that never holds a secret.

use reedline::{FileBackedHistory, History, HistoryItem, HistoryItemId, HistorySessionId, Result, SearchQuery};

use crate::secrets::Secrets;
use crate::store;

const MOST_LINES: usize = 1000;

pub struct PrivateHistory {
    lines: FileBackedHistory,
    secrets: Secrets,
}

impl PrivateHistory {
    /// `~/.sandal/history`, or a history in memory where that cannot be written.
    pub fn open(secrets: Secrets) -> Self {
        let path = store::folder().ok().map(|folder| folder.join("history"));
        // reedline would create the file readable by everyone.
        let path = path.filter(|path| store::open_private(path).is_ok());
        let lines = path.and_then(|path| FileBackedHistory::with_file(MOST_LINES, path).ok());
        Self { lines: lines.unwrap_or_default(), secrets }
    }

    fn holds_secret(&self, line: &str) -> bool {
        line.trim_start().to_ascii_lowercase().starts_with(".key") || self.secrets.mask(line) != line
    }
}

impl History for PrivateHistory {
    fn save(&mut self, item: HistoryItem) -> Result<HistoryItem> {
        if self.holds_secret(&item.command_line) { Ok(item) } else { self.lines.save(item) }
    }

    fn load(&self, id: HistoryItemId) -> Result<HistoryItem> {
        self.lines.load(id)
    }

    fn count(&self, query: SearchQuery) -> Result<i64> {
        self.lines.count(query)
    }

    fn search(&self, query: SearchQuery) -> Result<Vec<HistoryItem>> {
        self.lines.search(query)
    }

    fn update(&mut self, id: HistoryItemId, updater: &dyn Fn(HistoryItem) -> HistoryItem) -> Result<()> {
        self.lines.update(id, updater)
    }

    fn clear(&mut self) -> Result<()> {
        self.lines.clear()
    }

    fn delete(&mut self, id: HistoryItemId) -> Result<()> {
        self.lines.delete(id)
    }

    fn sync(&mut self) -> std::io::Result<()> {
        self.lines.sync()
    }

    fn session(&self) -> Option<HistorySessionId> {
        self.lines.session()
    }
}
