//! An operation without its values, for logs.

#[derive(Clone, Debug)]
pub(crate) struct Redacted {
    pub text: String,
    pub fingerprint: String,
}

impl Redacted {
    /// Fingerprints are stored in audit logs, so the hash is one that never changes: 64-bit FNV-1a.
    pub fn new(text: String, shape: impl Iterator<Item = u8>) -> Self {
        let hash =
            shape.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Self { text, fingerprint: format!("{hash:016x}") }
    }
}
