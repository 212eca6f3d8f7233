//! What a write would change, found by reads alone.

use bson::{Bson, DateTime, Document, RawDocumentBuf, bson, doc};
use sandal_core::{Inputs, Loss, Rule, TableName, Verdict};

use super::super::failure::unreadable;
use super::drafts::Drafts;
use super::foresee::seed;
use super::samples::{Samples, upserted};
use super::session::Session;
use super::statements::{Change, Statement};
use super::target::Target;
use super::touched::{Selected, Selecting, Touched, action_of};
use crate::change::{Cause, ChangeAction, ChangeSet, Lens, SAMPLE_ROWS, TableChange};
use crate::rows::{Caps, RowsBuilder};
use crate::{ErrorCode, Result};

/// The statements of a batch that the server is asked to plan. It plans one at a time.
const MOST_PLANNED: usize = 10;

const UNAUTHORIZED: &str = "13";

pub(super) struct Prediction {
    pub set: ChangeSet,
    pub touched: Touched,
    /// What each update or delete selects.
    pub selected: Vec<Selected>,
}

/// Only a preview looks for the failures that are certain. `samples` asks for those, which a new preview may need.
pub(super) async fn of_statements(
    session: &mut Session,
    target: &Target<'_>,
    statements: &[Statement<'_>],
    how: Selecting<'_>,
    samples: bool,
) -> Result<Prediction> {
    let (shows, mut samples) = (how.is_preview, samples.then(Samples::default));
    let (mut touched, mut all_selected, mut refusal) = (Touched::default(), Vec::new(), None);
    let mut drafts = Drafts::default();
    let has_upsert = statements.iter().any(|it| matches!(it, Statement::Change(change) if change.matched.upsert));
    for (position, statement) in statements.iter().enumerate() {
        let change = match statement {
            Statement::Change(change) => change,
            Statement::Insert(command) => {
                inserts(target, command, &mut touched)?;
                for document in command.get_array("documents").into_iter().flatten().filter(|_| has_upsert) {
                    let document =
                        document.as_document().map(RawDocumentBuf::try_from).transpose().map_err(unreadable)?;
                    document.into_iter().for_each(|document| drafts.insert(document, None));
                }
                continue;
            }
        };
        if shows && position < MOST_PLANNED {
            plan(session, change).await?;
        }
        let may_be_swayed = change.matched.upsert && touched.may_sway(change);
        let drafted = drafts.against(session, target.collection(), change, &touched).await?;
        let selected = touched.select(session, target, change, Selecting { drafted: drafted.as_ref(), ..how }).await?;
        touched.count(action_of(change), selected.unlisted);
        drafts.update(change, selected.positions.clone());
        drafts.is_bound |= selected.unlisted > 0 && statements.len() > 1;
        let is_inserting = change.matched.upsert
            && selected.positions.is_empty()
            && selected.unlisted == 0
            && !drafts.meets_new(session, target.collection(), change, may_be_swayed).await?;
        if is_inserting {
            drafts.insert(seed(change)?, Some(change));
            touched.count(ChangeAction::Insert, 1);
            touched.holds_closed |= target.holds_closed(&seed(change)?, None);
        }
        let new_fields = change.update.and_then(Bson::as_document).into_iter().flat_map(Document::keys);
        let new_paths: Vec<_> = new_fields.map(String::as_str).filter(|name| !name.starts_with('$')).collect();
        touched.holds_closed |= target.holds_closed(&RawDocumentBuf::new(), Some(&new_paths));
        if let (Some(samples), Some(_)) = (&mut samples, change.update) {
            let sampled = match is_inserting {
                true => upserted(session, target, change, &mut touched).await,
                false => samples.update(session, target, change, &mut touched, &selected.positions).await,
            };
            match sampled {
                // An earlier statement may mend the document.
                Err(error) if error.code() == ErrorCode::Database && position == 0 => refusal = Some(error),
                Err(error) if error.code() != ErrorCode::Database => return Err(error),
                _ => {}
            }
        }
        all_selected.push(selected);
    }
    samples.map(|samples| samples.finish(target, &mut touched)).transpose()?;
    let mut set = ChangeSet { refusal: touched.misfit.take().or(refusal), ..touched.change_set(target) };
    let mut after_insert = statements.iter().skip_while(|it| !matches!(it, Statement::Insert(_)));
    if after_insert.any(|it| matches!(it, Statement::Change(_))) {
        set.notes
            .push("its new documents are shown as they are inserted, and its later statements may change them".into());
    }
    if drafts.is_bound {
        set.notes
            .push("its statements may depend on each other, so it may change fewer documents than are shown".into());
    }
    if shows {
        let mut rows = RowsBuilder::new(Caps::NONE);
        for document in touched.listed.iter().filter_map(|touch| touch.before.as_ref()).take(SAMPLE_ROWS) {
            let document = target.concealed(document)?;
            if !document.is_empty() {
                rows.document(&document);
            }
        }
        set.sample = rows.finish();
        // A preview gives the number that the verdict's dry run does.
        if !all_selected.is_empty() {
            set.affected = Some(set.rows(TableChange::overwrites));
        }
        set.selects_every_row = selects_all(session, target, set.rows(TableChange::overwrites)).await?;
    }
    Ok(Prediction { set, touched, selected: all_selected })
}

fn inserts(target: &Target<'_>, command: &Document, touched: &mut Touched) -> Result<()> {
    let documents = command.get_array("documents").map_err(unreadable)?;
    touched.count(ChangeAction::Insert, documents.len() as u64);
    let has_closed = |document: &Document| document.keys().any(|name| target.is_closed(name));
    touched.holds_closed |= documents.iter().filter_map(Bson::as_document).any(has_closed);
    for document in documents.iter().filter_map(Bson::as_document).take(touched.wants(ChangeAction::Insert)) {
        let document = RawDocumentBuf::try_from(document).map_err(unreadable)?;
        touched.samples.push((ChangeAction::Insert, target.whole_sample(None, Some(&document))?));
    }
    Ok(())
}

/// Planning finds an update that is not valid. Another login may run what this one previews.
async fn plan(session: &mut Session, change: &Change<'_>) -> Result<()> {
    let mut command = change.alone();
    for key in ["writeConcern", "maxTimeMS", "comment"] {
        command.remove(key);
    }
    match session.aside(&doc! { "explain": command, "verbosity": "queryPlanner" }).await {
        // Not every server that speaks the protocol plans every write.
        Err(error) if matches!(error.sqlstate(), Some(UNAUTHORIZED | "59" | "115" | "238" | "303")) => Ok(()),
        planned => planned.map(drop),
    }
}

/// Whether the caller has no more documents there than these, which matters only above the threshold.
async fn selects_all(session: &mut Session, target: &Target<'_>, selected: u64) -> Result<bool> {
    if selected <= target.lens.guard.policy().threshold {
        return Ok(false);
    }
    let stages = [doc! { "$limit": i64::try_from(selected + 1).unwrap_or(i64::MAX) }, doc! { "$count": "n" }];
    let count = doc! { "aggregate": target.collection(), "pipeline": stages.to_vec(), "cursor": {} };
    let own = target.lens.guard.check_document(&count, Inputs::default());
    Ok(session.count(own.plan().commands.first().unwrap_or(&count)).await? <= selected)
}

/// A command that is no insert, update or delete. What it destroys is counted, and what it may write is not.
pub(super) async fn of_command(
    session: &mut Session,
    lens: &Lens,
    verdict: &Verdict,
    commands: &[Document],
) -> Result<ChangeSet> {
    let (mut set, plan) = (ChangeSet::default(), verdict.plan());
    let expires = verdict.findings.iter().any(|finding| finding.rule == Rule::ExpiresDocuments);
    let only = commands.first().and_then(already_expired).map(|filter| doc! { "$match": filter });
    let stages: Vec<_> = only.into_iter().chain([doc! { "$count": "n" }]).collect();
    for loss in &plan.lost {
        let filter = match loss {
            Loss::Table(table) => doc! { "name": &table.name },
            _ => Document::new(),
        };
        for name in collections(session, filter).await? {
            let rows = session.count(&doc! { "aggregate": &name, "pipeline": &stages, "cursor": {} }).await?;
            let lost =
                TableChange::new(lens, &TableName::new(None, &name), ChangeAction::Delete, Cause::Statement, rows);
            set.changes.push(TableChange { is_loss: true, ..lost });
        }
        set.affected = Some(set.rows(|_| true));
    }
    if !plan.writes.is_empty() {
        set.add_gap(
            "no read can tell which documents `$merge` changes, and nothing can stop it part of the way",
            false,
        );
    }
    if expires && set.rows(|_| true) > 0 {
        // The server deletes them in its own time, so there is no number to report afterwards.
        set.affected = None;
        set.notes.push("the server may keep some of those documents, and will delete later ones as it sees fit".into());
    }
    Ok(set)
}

/// The collections that hold documents, which a view does not.
async fn collections(session: &mut Session, filter: Document) -> Result<Vec<String>> {
    let list = doc! { "listCollections": 1, "filter": filter, "nameOnly": true, "authorizedCollections": true };
    let listed = session.all(&list).await?;
    let holds = listed.iter().filter(|entry| entry.get_str("type").is_ok_and(|kind| kind != "view"));
    let names = holds.filter_map(|entry| entry.get_str("name").ok());
    Ok(names.filter(|name| !name.starts_with("system.")).map(str::to_owned).collect())
}

/// The documents that the indexes of a `createIndexes` would have the server delete at once.
fn already_expired(command: &Document) -> Option<Document> {
    let mut filters = Vec::new();
    for index in command.get_array("indexes").ok()?.iter().filter_map(Bson::as_document) {
        let Some(lifetime) = index.get("expireAfterSeconds") else { continue };
        let seconds = lifetime.as_i64().or(lifetime.as_i32().map(i64::from))?;
        let cutoff = DateTime::from_millis(DateTime::now().timestamp_millis().checked_sub(seconds.checked_mul(1000)?)?);
        let field = index.get_document("key").ok()?.keys().next()?;
        let only = index.get("partialFilterExpression").cloned();
        filters.push(doc! { "$and": Vec::from_iter(only.into_iter().chain([bson!({ field: { "$lte": cutoff } })])) });
    }
    (!filters.is_empty()).then(|| doc! { "$or": filters })
}
