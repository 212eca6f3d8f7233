//! The shell's commands for chats.

use std::time::Duration;

use indicatif::HumanDuration;

use super::Shell;
use crate::failure::{Failure, Result};
use crate::render::screen::{self, BOLD, CYAN, counted, lines, one_line, paint};
use crate::render::table;
use crate::store::chats::{Chat, now};

/// The chats that can be opened. Each file that cannot is reported.
fn saved() -> Result<Vec<Chat>> {
    let (chats, faults) = Chat::all()?;
    faults.iter().for_each(Failure::report);
    Ok(chats)
}

impl Shell<'_> {
    pub(super) fn chats(&self) -> Result<()> {
        let row = |(chat, number): (&Chat, usize)| {
            let number = format!("{number}{}", if chat.id == self.chat.id { " (current)" } else { "" });
            let age = HumanDuration(Duration::from_millis(now().saturating_sub(chat.updated_at)));
            let title = self.assistant.secrets.mask(&chat.title);
            vec![number, title, chat.messages.len().to_string(), format!("{age} ago"), chat.id.clone()]
        };
        let rows: Vec<_> = saved()?.iter().zip(1..).map(row).collect();
        match rows.is_empty() {
            true => screen::say("No saved chats."),
            false => screen::say(table::list(&["", "title", "messages", "last active", "id"], &rows)),
        }
    }

    pub(super) fn open_chat(&mut self, choice: &str) -> Result<()> {
        if choice.is_empty() {
            return self.chats();
        }
        if choice.eq_ignore_ascii_case("new") {
            self.chat = Chat::default();
            return screen::say("Started a new chat.");
        }
        let is_chosen = |(chat, number): &(Chat, usize)| {
            choice.parse() == Ok(*number) || chat.id == choice || chat.id.strip_prefix("chat-") == Some(choice)
        };
        let (chat, _) =
            saved()?.into_iter().zip(1..).find(is_chosen).ok_or_else(|| {
                Failure::usage(format_args!("there is no chat `{choice}`")).hint("`.chats` lists them")
            })?;
        self.chat = chat;
        let title = self.assistant.secrets.mask(&self.chat.title);
        let messages = counted(self.chat.messages.len() as u64, "message");
        screen::say(format_args!("Back in \"{}\", with {messages}.", one_line(&title)))
    }

    pub(super) fn history(&self) -> Result<()> {
        if self.chat.messages.is_empty() {
            return screen::say("This chat has no messages.");
        }
        let show = |text: &str| lines(text).replace('\n', "\n        ");
        for message in self.chat.messages.iter().map(|message| message.masked(&self.assistant.secrets)) {
            let speaker = if message.is_user() { "you    " } else { "sandal " };
            screen::say(format_args!("{} {}", paint(BOLD, speaker), show(&message.content)))?;
            message
                .query
                .iter()
                .try_for_each(|query| screen::say(format_args!("        {}", paint(CYAN, show(query)))))?;
        }
        Ok(())
    }

    pub(super) fn clear_chat(&mut self) -> Result<()> {
        self.chat.clear()?;
        screen::say("Cleared this chat.")
    }
}
