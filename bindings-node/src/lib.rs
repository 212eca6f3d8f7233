//! Sandal.
