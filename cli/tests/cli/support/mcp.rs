//! A bare JSON-RPC client, for what the official clients would never send.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::{BINARY, Home};

pub struct Session {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    last_id: u64,
    /// What each request carries from protocol 2026-07-28 on.
    meta: Value,
}

impl Home {
    fn spawn_mcp(&self, args: &[&str], meta: Value) -> Session {
        let mut child = self.command(BINARY).args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Session { output: BufReader::new(child.stdout.take().unwrap()).lines(), child, last_id: 0, meta }
    }

    /// A session after the handshake of the older protocol.
    pub fn mcp(&self, args: &[&str]) -> Session {
        let mut session = self.spawn_mcp(args, json!({}));
        let client = json!({"name": "bare-client", "version": "1"});
        session
            .request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}));
        session.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string());
        session
    }

    /// A session on protocol 2026-07-28, whose client can ask a person.
    pub fn modern_mcp(&self, args: &[&str]) -> Session {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "bare-client", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
        });
        self.spawn_mcp(args, meta)
    }
}

impl Session {
    pub fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn line(&mut self) -> String {
        self.output.next().unwrap().unwrap()
    }

    pub fn start(&mut self, method: &str, mut params: Value) -> u64 {
        self.last_id += 1;
        params["_meta"] = self.meta.clone();
        self.send(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).to_string());
        self.last_id
    }

    /// Every line on the way to the result must be a protocol message.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.start(method, params);
        let mut messages = self.output.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let response =
            messages.find(|message| message["jsonrpc"].as_str().unwrap() == "2.0" && message["id"] == id).unwrap();
        response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
    }

    /// The tool's output, having checked that its text and its error flag agree with it.
    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        let result = self.request("tools/call", json!({"name": name, "arguments": arguments}));
        let output = result["structuredContent"].clone();
        assert_eq!(serde_json::from_str::<Value>(result["content"][0]["text"].as_str().unwrap()).unwrap(), output);
        assert_eq!(result["isError"], output.get("error").is_some());
        output
    }

    pub fn tool_names(&mut self) -> Vec<String> {
        let tools = self.request("tools/list", json!({}))["tools"].clone();
        tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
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

    pub fn wait(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }

    /// Closes the server's input, and gives its exit code.
    pub fn close(&mut self) -> Option<i32> {
        drop(self.child.stdin.take());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
