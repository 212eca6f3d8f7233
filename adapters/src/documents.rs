//! Takes denied fields out of MongoDB documents, and masks others.

use bson::{Bson, RawArrayBuf, RawBson, RawBsonRef, RawDocument, RawDocumentBuf};
use sandal_core::{FieldPath, Output, Plan, Show};

use crate::error::{Error, ErrorCode, Result};
use crate::masks::Masker;
use crate::rows::Rows;

/// A field that does not go out as it is.
#[derive(Clone, Copy)]
struct Place<'a> {
    path: &'a FieldPath,
    /// Unset if it is denied.
    show: Option<Show>,
}

/// Does to documents what a plan asks for.
pub(crate) struct Concealer<'a> {
    places: Vec<Place<'a>>,
    masker: &'a Masker,
}

impl<'a> Concealer<'a> {
    pub fn new(plan: &'a Plan, masker: &'a Masker) -> Self {
        let denied = plan.withheld.iter().map(|path| Place { path, show: None });
        let masked = plan.masks.iter().filter_map(|masked| match &masked.output {
            Output::Path(path) => Some(Place { path, show: Some(masked.mask.show) }),
            Output::Column(_) => None,
        });
        Self { places: denied.chain(masked).collect(), masker }
    }

    pub fn without_masks(mut self) -> Self {
        self.places.retain(|place| place.show.is_none());
        self
    }

    /// For new values, which may be guesses that a token would confirm.
    pub fn hiding_guesses(mut self, plan: &Plan) -> Self {
        let is_secret = |path: &FieldPath| {
            plan.masks.iter().any(|it| !it.mask.lookup && matches!(&it.output, Output::Path(own) if own == path))
        };
        for place in self.places.iter_mut().filter(|place| place.show == Some(Show::Token) && is_secret(place.path)) {
            place.show = Some(Show::Hidden);
        }
        self
    }

    pub fn rows(&self, rows: &mut Rows) -> Result<()> {
        if self.places.is_empty() { Ok(()) } else { rows.replace_documents(|document| self.document(document)) }
    }

    pub fn document(&self, document: &RawDocument) -> Result<RawDocumentBuf> {
        self.within(document, &self.places, 0)
            .map_err(|_| Error::new(ErrorCode::Database, "a document is damaged, and so cannot be masked"))
    }

    /// `places` are those that the `depth` keys so far lead towards.
    fn within(
        &self,
        document: &RawDocument,
        places: &[Place<'_>],
        depth: usize,
    ) -> bson::error::Result<RawDocumentBuf> {
        let (mut concealed, mut here) = (RawDocumentBuf::new(), Vec::new());
        for field in document {
            let (key, value) = field?;
            here.clear();
            here.extend(places.iter().filter(|place| place.path.accepts(depth, key.as_str())));
            let reached = here.iter().filter(|place: &&Place<'_>| place.path.depth() == depth + 1);
            // Under two different masks, a value shows what both would: nothing.
            let show = reached
                .map(|place| place.show)
                .reduce(|one, other| if one == other { one } else { one.min(other).map(|_| Show::Hidden) });
            match show {
                Some(None) => {}
                Some(Some(show)) => concealed.append(key, self.masked(value, show)?),
                None if here.is_empty() => concealed.append(key, value),
                None => concealed.append(key, self.through(value, &here, depth + 1)?),
            }
        }
        Ok(concealed)
    }

    fn through(&self, value: RawBsonRef<'_>, places: &[Place<'_>], depth: usize) -> bson::error::Result<RawBson> {
        Ok(match value {
            RawBsonRef::Document(document) => self.within(document, places, depth)?.into(),
            RawBsonRef::Array(items) => {
                let items = items.into_iter().map(|item| self.through(item?, places, depth));
                items.collect::<Result<RawArrayBuf, _>>()?.into()
            }
            other => other.into(),
        })
    }

    /// An array is masked element by element, so that it agrees with what `$unwind` makes of it.
    fn masked(&self, value: RawBsonRef<'_>, show: Show) -> bson::error::Result<RawBson> {
        let text = |text: &str| self.masker.text(show, text).into();
        Ok(match value {
            RawBsonRef::Null => RawBson::Null,
            RawBsonRef::Array(items) => {
                items.into_iter().map(|item| self.masked(item?, show)).collect::<Result<RawArrayBuf, _>>()?.into()
            }
            // A caller can choose what else a document holds, and so test a guess against its token.
            RawBsonRef::Document(_) => self.masker.text(Show::Hidden, "").into(),
            RawBsonRef::String(value) => text(value),
            RawBsonRef::ObjectId(id) => text(&id.to_hex()),
            RawBsonRef::Decimal128(number) => text(&number.to_string()),
            RawBsonRef::Binary(binary) => text(&hex::encode(binary.bytes)),
            other => text(&Bson::try_from(other)?.to_string()),
        })
    }
}
