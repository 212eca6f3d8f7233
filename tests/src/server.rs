//! Servers named in the environment, or started through `tests/servers`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::OnceLock;

use crate::Engine;

/// How to reach a running server.
#[derive(Clone, Debug)]
pub struct Server {
    engine: Engine,
    variables: HashMap<String, String>,
}

impl Server {
    /// The server that `SANDAL_TEST_<ENGINE>_URL` names, or else one that lasts as long as this process.
    pub fn shared(engine: Engine) -> Self {
        static STARTED: [OnceLock<PrivateServer>; Engine::ALL.len()] = [const { OnceLock::new() }; Engine::ALL.len()];
        let named = Self { engine, variables: std::env::vars().collect() };
        if named.variables.contains_key(&named.variable("URL")) {
            return named;
        }
        STARTED[engine as usize].get_or_init(|| PrivateServer::start(engine)).server.clone()
    }

    /// Which engine it is.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// A URL with a superuser's login.
    pub fn url(&self) -> &str {
        self.detail("URL")
    }

    /// The file of the authority that signed its certificate, which names `localhost` but not `127.0.0.1`.
    pub fn ca(&self) -> &str {
        self.detail("CA")
    }

    /// The file of an authority that did not sign its certificate.
    pub fn other_ca(&self) -> &str {
        self.detail("OTHER_CA")
    }

    /// PostgreSQL's socket folder, or MySQL's socket file.
    pub fn socket(&self) -> &str {
        self.detail("SOCKET")
    }

    fn variable(&self, detail: &str) -> String {
        format!("SANDAL_TEST_{}_{detail}", self.engine.name().to_uppercase())
    }

    fn detail(&self, detail: &str) -> &str {
        let name = self.variable(detail);
        self.variables.get(&name).unwrap_or_else(|| panic!("`{name}` is not set"))
    }
}

/// A server of one test's own. It ends when dropped, or when this process does, however that happens.
#[derive(Debug)]
pub struct PrivateServer {
    server: Server,
    supervisor: Child,
    answers: BufReader<ChildStdout>,
}

impl PrivateServer {
    /// Creates and starts a server, installing its program if need be.
    pub fn start(engine: Engine) -> Self {
        let mut supervisor = Command::new("python3")
            .args([concat!(env!("CARGO_MANIFEST_DIR"), "/servers"), "serve", engine.name()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("python3 runs");
        let answers = BufReader::new(supervisor.stdout.take().expect("the output is piped"));
        let mut private = Self { server: Server { engine, variables: HashMap::new() }, supervisor, answers };
        private.server.variables = serde_json::from_str(&private.answer()).expect("the variables are JSON");
        private
    }

    /// Shuts it down in order. Its data and port are kept.
    pub fn stop(&mut self) {
        self.order("stop");
    }

    /// Ends it at once, as a crash would.
    pub fn crash(&mut self) {
        self.order("crash");
    }

    /// Stops it if it runs, and starts it again with the same data and port.
    pub fn restart(&mut self) {
        self.stop();
        self.order("start");
    }

    fn order(&mut self, order: &str) {
        writeln!(self.supervisor.stdin.as_ref().expect("the input is piped"), "{order}").expect("the supervisor runs");
        self.answer();
    }

    fn answer(&mut self) -> String {
        let mut line = String::new();
        self.answers.read_line(&mut line).expect("the supervisor answers");
        assert!(!line.is_empty(), "the `{}` server failed; the cause is printed above", self.server.engine.name());
        line
    }
}

impl Deref for PrivateServer {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Drop for PrivateServer {
    fn drop(&mut self) {
        // Waiting closes the supervisor's input first, which is its signal to clean up.
        let _ = self.supervisor.wait();
    }
}
