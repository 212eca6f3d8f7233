//! Line history. A line that may hold a secret can be recalled in this run, and is never written to the file.

use reedline::{
    FileBackedHistory, History, HistoryItem, HistoryItemId, HistorySessionId, Result, SearchDirection, SearchQuery,
};

use super::editor::InUse;
use crate::secrets::Secrets;
use crate::store;

const MOST_LINES: usize = 1000;

pub struct PrivateHistory {
    lines: FileBackedHistory,
    file: Option<FileBackedHistory>,
    secrets: Secrets,
    database: InUse,
}

impl PrivateHistory {
    /// `~/.sandal/history`, or a history in memory alone where that cannot be written.
    pub fn open(secrets: Secrets, database: InUse) -> Self {
        let path = store::folder().ok().map(|folder| folder.join("history"));
        // reedline would create the file readable by everyone.
        let path = path.filter(|path| store::open_private(path).is_ok());
        let file = path.and_then(|path| FileBackedHistory::with_file(MOST_LINES, path).ok());
        let mut lines = FileBackedHistory::default();
        let stored = file.iter().flat_map(|file| file.search(SearchQuery::everything(SearchDirection::Forward, None)));
        stored.flatten().for_each(|item| _ = lines.save(item));
        Self { lines, file, secrets, database }
    }

    fn holds_secret(&self, line: &str) -> bool {
        line.trim_start().to_ascii_lowercase().starts_with(".key")
            || self.secrets.are_in(self.database.get().0.dialect(), line)
    }
}

impl History for PrivateHistory {
    fn save(&mut self, item: HistoryItem) -> Result<HistoryItem> {
        if !self.holds_secret(&item.command_line)
            && let Some(file) = &mut self.file
        {
            file.save(item.clone())?;
        }
        self.lines.save(item)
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
        self.file.as_mut().map_or(Ok(()), History::sync)
    }

    fn session(&self) -> Option<HistorySessionId> {
        self.lines.session()
    }
}
