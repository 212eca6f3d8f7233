//! The file that audit records are appended to, which other processes share and log rotation takes away.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

pub(super) struct Log {
    /// Absolute, since the process may change its folder.
    path: PathBuf,
    file: File,
    /// The file's length after our last line, if that was written whole.
    ends_line_at: Option<u64>,
    /// The folder's entry for the file is known to be on disk.
    is_linked: bool,
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.create(true).append(true).open(path)?;
        Ok(Self { path: std::path::absolute(path)?, file, ends_line_at: Some(0), is_linked: false })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn append(&mut self, record: &impl Serialize, durable: bool) -> io::Result<()> {
        let mut open = self.file.metadata()?;
        if open.is_file() && !fs::metadata(&self.path).is_ok_and(|named| is_same_file(&named, &open)) {
            *self = Self::open(&self.path)?;
            open = self.file.metadata()?;
        }
        let mut line = Vec::with_capacity(640);
        if self.ends_within_line(&open) {
            line.push(b'\n');
        }
        serde_json::to_writer(&mut line, record)?;
        line.push(b'\n');
        // One write keeps the lines of several processes apart.
        self.ends_line_at = None;
        self.file.write_all(&line)?;
        self.ends_line_at = Some(open.len() + line.len() as u64);
        // A pipe or a terminal cannot be synced.
        if durable && open.is_file() { self.sync() } else { Ok(()) }
    }

    /// A crash or a full disk, in this process or another, can leave a line without its end.
    fn ends_within_line(&self, open: &Metadata) -> bool {
        if !open.is_file() {
            return self.ends_line_at.is_none();
        }
        // A log that we may not read gets an empty line too many, rather than a record too few.
        open.len() > 0 && self.ends_line_at != Some(open.len()) && self.last_byte().ok() != Some(b'\n')
    }

    fn last_byte(&self) -> io::Result<u8> {
        let (mut file, mut byte) = (File::open(&self.path)?, [0]);
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut byte)?;
        Ok(u8::from_le_bytes(byte))
    }

    fn sync(&mut self) -> io::Result<()> {
        if !self.is_linked {
            // Not every system lets a folder be opened or synced.
            let _ = self.path.parent().map(|folder| File::open(folder)?.sync_all());
            self.is_linked = true;
        }
        self.file.sync_data()
    }
}

#[cfg(unix)]
fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

#[cfg(not(unix))]
fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.created().ok(), one.len()) == (other.created().ok(), other.len())
}
