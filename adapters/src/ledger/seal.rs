//! Guards undo data: all of it against damage, and what holds denied or masked values against being read.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::{error::Unspecified, hmac};
use sha2::{Digest, Sha256};

use crate::{Error, Key, Result};

/// The format of undo data. It is the last byte, after the checksum.
const VERSION: u8 = 1;

fn checksum(id: &str, is_sealed: bool, tables: &str, data: &[u8]) -> [u8; 32] {
    let start = Sha256::new().chain_update(id).chain_update([u8::from(is_sealed)]).chain_update(tables);
    start.chain_update(data).finalize().into()
}

/// Adds what shows that the data is whole, and belongs to this write. A damaged value would be restored as it is.
pub(super) fn with_checksum(id: &str, is_sealed: bool, tables: &str, mut data: Vec<u8>) -> Vec<u8> {
    data.extend(checksum(id, is_sealed, tables, &data));
    data.push(VERSION);
    data
}

pub(super) fn checked<'d>(id: &str, is_sealed: bool, tables: &str, stored: &'d [u8]) -> Result<&'d [u8]> {
    match stored.strip_suffix(&[VERSION]).and_then(<[u8]>::split_last_chunk) {
        Some((data, sum)) if *sum == checksum(id, is_sealed, tables, data) => Ok(data),
        _ => Err(Error::config("the rows that the ledger keeps of this write are damaged, or in a later format")
            .with_hint("nothing was changed; use a backup of the ledger, or the release that wrote them")),
    }
}

/// A secret for one `purpose`, so that no two uses of `SANDAL_KEY` share one.
pub(crate) fn derive(key: &Key, purpose: &str) -> [u8; 32] {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.bytes()), purpose.as_bytes());
    tag.as_ref().first_chunk().copied().unwrap_or([0; 32])
}

fn cipher(key: &Key) -> Result<LessSafeKey, Unspecified> {
    UnboundKey::new(&AES_256_GCM, &derive(key, "sandal undo data")).map(LessSafeKey::new)
}

/// The data of the write `id`, followed by its nonce. It opens under that id alone.
pub(super) fn seal(key: &Key, id: &str, mut data: Vec<u8>) -> Result<Vec<u8>> {
    let mut nonce = [0; NONCE_LEN];
    let sealed = aws_lc_rs::rand::fill(&mut nonce).and_then(|()| {
        cipher(key)?.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(id), &mut data)
    });
    sealed.map_err(|_| Error::config("the undo data could not be sealed"))?;
    data.extend(nonce);
    Ok(data)
}

pub(super) fn unseal(key: Option<&Key>, id: &str, mut sealed: Vec<u8>) -> Result<Vec<u8>> {
    let nonce = sealed.split_off(sealed.len().saturating_sub(NONCE_LEN));
    let mut open = |key| {
        let data = cipher(key)?.open_in_place(Nonce::try_assume_unique_for_key(&nonce)?, Aad::from(id), &mut sealed)?;
        Ok::<_, Unspecified>(data.to_vec())
    };
    key.and_then(|key| open(key).ok()).ok_or_else(|| {
        Error::config("the rows of this write are sealed, and this process does not have their key")
            .with_hint("set `SANDAL_KEY` to the value that it had when the write ran")
    })
}
