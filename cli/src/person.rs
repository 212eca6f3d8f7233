//! Questions to the person at the terminal. Escape, Ctrl-C and a closed terminal all answer "no".

use std::io::{self, IsTerminal};
use std::time::Duration;

use crossterm::{event, terminal};
use inquire::{Password, PasswordDisplayMode, Text};

/// Whether there is a terminal to ask on. Without one, nothing prompts.
pub fn is_present() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// One line, trimmed.
pub fn line(question: &str) -> Option<String> {
    masked_line(question, &str::to_owned)
}

/// One line, trimmed, of which only the masked form stays on the screen.
pub fn masked_line(question: &str, mask: &dyn Fn(&str) -> String) -> Option<String> {
    let answer = is_present().then(|| Text::new(question).with_formatter(mask).prompt().ok())??;
    Some(answer.trim().to_owned())
}

/// One line, starting from `text`.
pub fn amend(question: &str, text: &str) -> Option<String> {
    is_present().then(|| Text::new(question).with_initial_value(text).prompt().ok())?
}

/// One line that is never shown. An empty one is no answer.
pub fn secret(question: &str) -> Option<String> {
    let prompt = Password::new(question).without_confirmation().with_display_mode(PasswordDisplayMode::Masked);
    let stars = |answer: &str| if answer.is_empty() { "(none)" } else { "********" }.to_owned();
    let answer = is_present().then(|| prompt.with_formatter(&stars).prompt().ok())??;
    Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty())
}

/// Whether the answer is clearly yes, or is empty where yes was the offered default.
pub fn is_yes(answer: &str, default: bool) -> bool {
    ["y", "yes"].iter().any(|yes| answer.eq_ignore_ascii_case(yes)) || (default && answer.is_empty())
}

pub fn choices(default: bool) -> &'static str {
    if default { "Y/n" } else { "y/N" }
}

pub fn confirm(question: &str, default: bool) -> bool {
    line(&format!("{question} ({})", choices(default))).is_some_and(|answer| is_yes(&answer, default))
}

/// Drops keys pressed during a wait, so that they cannot answer for a write that was not yet on the screen.
pub fn discard_typeahead() {
    if is_present() && terminal::enable_raw_mode().is_ok() {
        while event::poll(Duration::ZERO).unwrap_or(false) && event::read().is_ok() {}
        let _ = terminal::disable_raw_mode();
    }
}
