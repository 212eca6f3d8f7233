//! `sandal-db serve`, and a bare HTTP client for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::{BINARY, Home};

/// Each has the token that [`token`] gives, in the variable of their name.
pub const USERS: [&str; 4] = ["bot1", "bot2", "ana", "bo"];

pub fn token(user: &str) -> String {
    format!("made-up-token-of-{user}")
}

pub struct Server {
    child: Child,
    pub address: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: String,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

impl Home {
    pub fn with_tokens(self) -> Self {
        USERS.iter().fold(self, |home, user| home.with(user, &token(user)))
    }

    /// Serves these settings on a free port.
    pub fn serve(&self, settings: &str) -> Server {
        self.write("etc/serve.toml", format!("\u{feff}listen = \"127.0.0.1:0\"\r\nlog = \"warn\"\n{settings}"));
        let mut child = self.command(BINARY).args(["serve", "etc/serve.toml"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim().trim_end_matches('/').rsplit("//").next().unwrap().to_owned();
        assert!(!address.is_empty(), "the server did not start");
        Server { child, address }
    }
}

impl Server {
    /// `request` is the method and the path. It fails if the server is gone.
    pub fn try_send(&self, request: &str, headers: &[&str], body: &str) -> Option<Reply> {
        let mut stream = TcpStream::connect(&self.address).ok()?;
        let host = if headers.iter().any(|header| header.starts_with("Host")) {
            String::new()
        } else {
            format!("Host: {}\r\n", self.address)
        };
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let message = format!(
            "{request} HTTP/1.1\r\n{host}{headers}Connection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(message.as_bytes()).ok()?;
        let mut answer = Vec::new();
        let _ = stream.read_to_end(&mut answer);
        let (headers, body) = std::str::from_utf8(&answer).unwrap().split_once("\r\n\r\n")?;
        Some(Reply {
            status: headers.split(' ').nth(1)?.parse().ok()?,
            headers: headers.to_owned(),
            body: body.to_owned(),
        })
    }

    pub fn send(&self, request: &str, headers: &[&str], body: &str) -> Reply {
        self.try_send(request, headers, body).unwrap()
    }

    pub fn try_as(&self, user: &str, request: &str, headers: &[&str], body: &str) -> Option<Reply> {
        let bearer = format!("Authorization: Bearer {}", token(user));
        let usual = [&bearer, "Content-Type: application/json", "Accept: application/json, text/event-stream"];
        self.try_send(request, &[&usual, headers].concat(), body)
    }

    pub fn get(&self, user: &str, path: &str) -> Reply {
        self.try_as(user, &format!("GET {path}"), &[], "").unwrap()
    }

    /// Approves, declines, rehearses or undoes the write that `write` has the id of.
    pub fn answer(&self, user: &str, write: &Value, action: &str, body: Value) -> Reply {
        let request = format!("POST /api/writes/{}/{action}", write["id"].as_str().unwrap());
        self.try_as(user, &request, &[], &body.to_string()).unwrap()
    }

    pub fn post_call(&self, user: &str, headers: &[&str], tool: &str, arguments: Value) -> Reply {
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}});
        self.try_as(user, "POST /mcp", headers, &call.to_string()).unwrap()
    }

    /// The tool's output.
    pub fn call(&self, user: &str, tool: &str, arguments: Value) -> Value {
        self.post_call(user, &[], tool, arguments).json()["result"]["structuredContent"].clone()
    }

    pub fn signal(&self, name: &str) {
        assert!(
            std::process::Command::new("kill")
                .args(["-s", name, &self.child.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
