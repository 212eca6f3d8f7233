//! The secret behind tokens and sealed undo data.

use std::fmt;
use std::sync::Arc;

/// A secret of at least 16 bytes, made from text. It is never printed.
#[derive(Clone)]
pub struct Key(pub(crate) Arc<[u8]>);

impl Key {
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        Self(text.as_bytes().into())
    }
}

impl From<String> for Key {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key")
    }
}
