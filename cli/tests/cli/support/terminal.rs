//! A pseudo-terminal, from util-linux's `script`, with an emulator that shows what a person would see.

use std::io::{Read, Write};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{BINARY, Home};

/// Tall enough that nothing scrolls away.
const ROWS: u16 = 600;
const PATIENCE: Duration = Duration::from_secs(60);
const CURSOR_QUERY: &[u8] = b"\x1b[6n";

pub struct Terminal {
    child: Child,
    keyboard: Arc<Mutex<ChildStdin>>,
    display: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
    /// The first row that [`expect`](Self::expect) looks at.
    mark: u16,
}

impl Home {
    pub fn terminal(&self, args: &[&str]) -> Terminal {
        self.terminal_of_width(100, args)
    }

    pub fn terminal_of_width(&self, columns: u16, args: &[&str]) -> Terminal {
        let words: Vec<_> =
            [BINARY].iter().chain(args).map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
        let line = format!("stty rows {ROWS} cols {columns}; exec {}", words.join(" "));
        let mut command = self.command("script");
        command.env("TERM", "xterm-256color").args(["-qefc", &line, "/dev/null"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("`script` is installed");
        let keyboard = Arc::new(Mutex::new(child.stdin.take().unwrap()));
        let display = Arc::new(Mutex::new((vt100::Parser::new(ROWS, columns, 0), Vec::new())));
        let (mut output, replies, shown) = (child.stdout.take().unwrap(), keyboard.clone(), display.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                let (parser, raw) = &mut *shown.lock().unwrap();
                for byte in &buffer[..length] {
                    parser.process(&[*byte]);
                    raw.push(*byte);
                    if raw.ends_with(CURSOR_QUERY) {
                        let (row, column) = parser.screen().cursor_position();
                        let _ =
                            replies.lock().unwrap().write_all(format!("\x1b[{};{}R", row + 1, column + 1).as_bytes());
                    }
                }
            }
        });
        Terminal { child, keyboard, display, mark: 0 }
    }

    /// The shell, at its first prompt.
    pub fn shell(&self, args: &[&str]) -> Terminal {
        let mut terminal = self.terminal(args);
        terminal.prompt();
        terminal
    }
}

impl Terminal {
    fn rows_from(&self, first: u16) -> String {
        let display = self.display.lock().unwrap();
        let rows: Vec<_> = display.0.screen().rows(0, u16::MAX).skip(first.into()).collect();
        rows.iter().map(|row| row.trim_end()).collect::<Vec<_>>().join("\n").trim_end().to_owned()
    }

    pub fn screen(&self) -> String {
        self.rows_from(0)
    }

    /// What appeared since the last line was entered.
    pub fn recent(&self) -> String {
        self.rows_from(self.mark)
    }

    /// Every byte that the program wrote.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.display.lock().unwrap().1).into_owned()
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, holds: impl Fn(&mut Self) -> bool) -> &mut Self {
        let start = Instant::now();
        while !holds(self) {
            assert!(start.elapsed() < PATIENCE, "waited in vain for {what}:\n{}", self.screen());
            std::thread::sleep(Duration::from_millis(15));
        }
        self
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        self.until(&format!("`{text}`"), |terminal| terminal.recent().contains(text))
    }

    /// Waits for an empty prompt of the shell.
    #[track_caller]
    pub fn prompt(&mut self) -> &mut Self {
        self.until("the prompt", |terminal| {
            terminal.recent().lines().last().is_some_and(|line| line.starts_with("sandal [") && line.ends_with("]>"))
        })
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.lock().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Types a line. Later expectations look only below it.
    pub fn enter(&mut self, line: &str) -> &mut Self {
        self.mark = self.display.lock().unwrap().0.screen().cursor_position().0 + 1;
        self.press(&format!("{line}\r"))
    }

    /// Waits for a question, and answers it.
    #[track_caller]
    pub fn answer(&mut self, question: &str, answer: &str) -> &mut Self {
        self.expect(question).enter(answer)
    }

    /// Waits for the next prompt, and asserts on what came before it.
    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        let recent = self.prompt().recent();
        assert!(recent.contains(text), "no `{text}` in:\n{}", self.screen());
        self
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> i32 {
        self.until("the exit", |terminal| terminal.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code().unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
