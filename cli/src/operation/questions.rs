//! What a person is asked before something runs. Whatever is not a clear yes runs nothing.

use sandal_adapters::{Preview, Tier, Value};

use super::Operation;
use crate::failure::{Failure, Result};
use crate::render::{approval, screen};
use crate::{params, person, shell};

pub enum Said {
    /// With what they typed, which may be a phrase.
    Yes(String),
    No,
    Edit(String),
    Rehearse,
}

/// What the person may do besides answering.
#[derive(Clone, Copy)]
struct Offers<'a> {
    edit: Option<&'a str>,
    rehearse: bool,
}

impl Offers<'_> {
    fn listed(self) -> String {
        let offers = [(self.edit.is_some(), "e to edit"), (self.rehearse, "r to rehearse")];
        offers.iter().filter(|(is_offered, _)| *is_offered).map(|(_, offer)| *offer).collect::<Vec<_>>().join(", ")
    }
}

pub fn about_read(query: &str) -> Said {
    yes_or_no("Execute read query?", true, Offers { edit: Some(query), rehearse: false })
}

pub fn about_write(preview: &Preview, is_editable: bool) -> Said {
    // A rehearsal tells more than a preview only where the preview had to guess.
    let rehearse = !preview.rehearsed && (preview.uncounted || !preview.triggers.is_empty());
    let offers = Offers { edit: is_editable.then(|| preview.query()), rehearse };
    match (preview.phrase(), preview.verdict().tier) {
        (Some(phrase), _) => {
            let others = if offers.listed().is_empty() { String::new() } else { format!(" ({})", offers.listed()) };
            ask(&format!("Type \"{phrase}\" to confirm{others}:"), |answer| answer == phrase, offers)
        }
        _ if preview.undoes().is_some() => yes_or_no("Undo that write?", false, offers),
        (None, Tier::Read) => yes_or_no("Execute read query?", true, offers),
        (None, Tier::Structural) => yes_or_no("Apply this structural change?", !preview.uncounted, offers),
        _ if approval::is_dangerous(preview) => yes_or_no("Proceed with dangerous operation?", false, offers),
        _ => yes_or_no("Proceed with this write?", false, offers),
    }
}

/// An edit that changes the placeholders needs other values too.
pub fn edit_params(operation: &Operation) -> Result<Vec<Value>> {
    if operation.params.is_empty() {
        return Ok(Vec::new());
    }
    let before = operation.params_json().to_string();
    let after = person::amend("Parameters:", &screen::one_line(&before)).ok_or_else(Failure::interrupted)?;
    if after == screen::one_line(&before) {
        return Ok(operation.params.clone());
    }
    params::parse_list(if after.trim().is_empty() { "[]" } else { &after })
}

fn yes_or_no(question: &str, default: bool, offers: Offers) -> Said {
    let others = if offers.listed().is_empty() { String::new() } else { format!(" or {}:", offers.listed()) };
    let question = format!("{question} ({}){others}", person::choices(default));
    ask(&question, |answer| person::is_yes(answer, default), offers)
}

fn ask(question: &str, is_yes: impl Fn(&str) -> bool, offers: Offers) -> Said {
    let Some(answer) = person::line(question) else { return Said::No };
    match (answer.to_lowercase().as_str(), offers.edit) {
        _ if is_yes(&answer) => Said::Yes(answer),
        ("e" | "edit", Some(query)) => shell::edit(query).map_or(Said::No, Said::Edit),
        ("r" | "rehearse", _) if offers.rehearse => Said::Rehearse,
        _ => Said::No,
    }
}
