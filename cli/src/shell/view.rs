//! How the shell shows results, and the commands that change it.

use super::Shell;
use crate::failure::{Failure, Result};
use crate::render::screen;
use crate::render::sheet::Layout;

#[derive(Clone, Copy)]
pub struct View {
    pub layout: Layout,
    pub statistics: bool,
    pub timing: bool,
}

impl Default for View {
    fn default() -> Self {
        Self { layout: Layout::Fitted, statistics: true, timing: false }
    }
}

/// The statement before MySQL's `\G`, which asks for one field a line.
pub fn without_vertical_mark(entry: &str) -> Option<&str> {
    entry.trim_end().trim_end_matches(';').strip_suffix("\\G")
}

/// What `on`, `off` or no argument makes of a switch.
fn switched(is_on: bool, argument: &str, name: &str) -> Result<bool> {
    let is_on = match argument.to_lowercase().as_str() {
        "" => !is_on,
        "on" => true,
        "off" => false,
        _ => return Err(Failure::usage(format_args!("`{argument}` is neither `on` nor `off`"))),
    };
    screen::aside(format_args!("{name} {}.", if is_on { "on" } else { "off" }));
    Ok(is_on)
}

impl Shell<'_> {
    pub(super) fn expanded(&mut self, argument: &str) -> Result<()> {
        if argument.eq_ignore_ascii_case("auto") {
            self.view.layout = Layout::Fitted;
            screen::aside("Rows are expanded when a table does not fit.");
            return Ok(());
        }
        let is_on = switched(self.view.layout == Layout::Expanded, argument, "Expanded display is")?;
        self.view.layout = if is_on { Layout::Expanded } else { Layout::Fitted };
        Ok(())
    }

    pub(super) fn timing(&mut self, argument: &str) -> Result<()> {
        self.view.timing = switched(self.view.timing, argument, "Timing is")?;
        Ok(())
    }

    pub(super) fn statistics(&mut self, argument: &str) -> Result<()> {
        self.view.statistics = switched(self.view.statistics, argument, "Statistics and charts are")?;
        Ok(())
    }
}
