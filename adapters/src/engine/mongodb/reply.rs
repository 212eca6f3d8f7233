//! Turns the server's replies into rows.

use bson::{Document, RawBsonRef, RawDocument, RawDocumentBuf, Utf8Lossy, rawdoc};
use mongodb::raw_batch_cursor::RawBatch;

use super::failure::{Wording, unreadable};
use crate::rows::RowsBuilder;
use crate::{Result, Warning, WarningLevel};

/// The parts of a reply that are about the protocol.
const ENVELOPE: [&str; 6] = ["ok", "$clusterTime", "operationTime", "electionId", "opTime", "$configTime"];

pub(super) fn documents_of(batch: &RawBatch) -> Result<impl Iterator<Item = Result<&RawDocument>>> {
    let items = batch.doc_slices().map_err(|error| Wording::Guarded.failure(error))?;
    Ok(items.into_iter().filter_map(|item| item.map(RawBsonRef::as_document).map_err(unreadable).transpose()))
}

/// Adds a document if it fits, and says whether it did. The server stores any bytes as a string, and whoever reads our
/// rows relies on UTF-8.
pub(super) fn add_document(document: &RawDocument, rows: &mut RowsBuilder) -> Result<bool> {
    if is_readable(RawBsonRef::Document(document)) {
        return Ok(rows.document(document));
    }
    let mended = mend(document, rows)?;
    Ok(rows.document(&mended))
}

fn mend(document: &RawDocument, rows: &mut RowsBuilder) -> Result<RawDocumentBuf> {
    let message = "a stored string is not valid UTF-8, so U+FFFD stands for the bytes that are not";
    rows.warn(Warning::new(WarningLevel::Warning, "invalid-utf8", Some(message)));
    RawDocumentBuf::try_from(&decode(document)?).map_err(unreadable)
}

/// With U+FFFD for the bytes of a string that are not UTF-8.
pub(super) fn decode(document: &RawDocument) -> Result<Document> {
    Utf8Lossy::<Document>::try_from(document).map(|Utf8Lossy(document)| document).map_err(unreadable)
}

fn is_readable(value: RawBsonRef<'_>) -> bool {
    match value {
        RawBsonRef::Document(fields) => fields.iter().all(|field| field.is_ok_and(|(_, value)| is_readable(value))),
        RawBsonRef::Array(items) => items.into_iter().all(|item| item.is_ok_and(is_readable)),
        _ => true,
    }
}

/// A reply is one row, except that `distinct` gives a row for each value so that they can be capped.
pub(super) fn add_reply(reply: &RawDocument, rows: &mut RowsBuilder) -> Result<()> {
    let mended = if is_readable(RawBsonRef::Document(reply)) { None } else { Some(mend(reply, rows)?) };
    let reply = mended.as_deref().unwrap_or(reply);
    if let Some(RawBsonRef::Array(values)) = reply.get("values").map_err(unreadable)? {
        for value in values {
            if !rows.document(&rawdoc! { "value": bson::RawBson::from(value.map_err(unreadable)?) }) {
                break;
            }
        }
        return Ok(());
    }
    let mut row = RawDocumentBuf::new();
    for field in reply {
        let (key, value) = field.map_err(unreadable)?;
        if !ENVELOPE.contains(&key.as_str()) {
            row.append(key, value);
        }
    }
    if !row.is_empty() {
        rows.document(&row);
    }
    Ok(())
}

/// With `allowPartialResults`, a sharded cluster answers without the shards that are down or slow.
pub(super) fn warn_if_partial(batch: &RawDocument, rows: &mut RowsBuilder) {
    if batch.get_document("cursor").is_ok_and(|cursor| cursor.get_bool("partialResultsReturned").is_ok_and(|it| it)) {
        let message = "some shards did not answer, and their documents are missing";
        rows.warn(Warning::new(WarningLevel::Warning, "partial-results", Some(message)));
    }
}
