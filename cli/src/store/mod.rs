//! The files under `~/.sandal`: private to the user, replaced atomically, and never overwritten unread.

pub mod chats;
pub mod config;

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::failure::{Failure, Result};
use crate::input;

/// `~/.sandal`, which may not exist yet.
pub fn folder() -> Result<PathBuf> {
    let home = std::env::home_dir().ok_or_else(|| Failure::usage("there is no home folder").hint("set `HOME`"))?;
    Ok(home.join(".sandal"))
}

/// Opens a file that only this user can read, creating it and its folders as needed.
pub fn open_private(path: &Path) -> io::Result<File> {
    let (mut folders, mut options) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    folders.recursive(true).create(path.parent().unwrap_or(path))?;
    options.append(true).create(true).open(path)
}

/// The file's value, or `None` if there is no such file.
fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = match input::read_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|error| input::unreadable(path, &error))?,
    };
    serde_json::from_str(&text).map(Some).map_err(|error| {
        // A type error quotes the value, which may be a key.
        let cause = match error.is_data() {
            true => format!("a value is missing, repeated or of the wrong type at line {}", error.line()),
            false => error.to_string(),
        };
        Failure::usage(format_args!("`{}` does not parse: {cause}", path.display()))
            .hint("repair the file or move it away; it has not been changed")
    })
}

/// Holds off every other process's [`update`] in the folder of `path` until it is dropped.
fn lock(path: &Path) -> Result<File> {
    let take = || open_private(&path.with_file_name(".lock")).and_then(|file| file.lock().map(|()| file));
    take().map_err(|error| unwritable(path, &error))
}

/// Reads, changes and replaces a file under a lock, so that two shells keep each other's changes.
fn update<T: Serialize + DeserializeOwned>(path: &Path, change: impl FnOnce(Option<T>) -> Result<T>) -> Result<T> {
    let _lock = lock(path)?;
    let value = change(load(path)?)?;
    replace(path, &value)?;
    Ok(value)
}

fn replace(path: &Path, value: &impl Serialize) -> Result<()> {
    let write = || -> io::Result<()> {
        // A config file kept with other dotfiles is a link, which must stay one.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let mut draft = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
        draft.write_all(&serde_json::to_vec_pretty(value)?)?;
        draft.as_file().sync_all()?;
        draft.persist(&target)?;
        Ok(())
    };
    write().map_err(|error| unwritable(path, &error))
}

fn unwritable(path: &Path, error: &io::Error) -> Failure {
    Failure::usage(format_args!("cannot write `{}`: {error}", path.display()))
}
