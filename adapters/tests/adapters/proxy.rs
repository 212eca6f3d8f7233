//! A loopback proxy that cuts a connection at a chosen request, goes silent, or changes what is asked.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

#[derive(Default)]
struct Plan {
    /// The requests that still pass. It is negative while no cut is planned.
    passing: AtomicI64,
    /// The server gets the fatal request, and only its answer is lost.
    delivers: AtomicBool,
    /// How many times the connections that were open have been silenced.
    silences: AtomicI64,
    replacement: OnceLock<(&'static str, String)>,
}

pub struct Proxy {
    pub url: String,
    plan: Arc<Plan>,
}

impl Proxy {
    /// A proxy in front of the server of `url`. Its threads end with the process.
    pub fn before(url: &str) -> Self {
        let server = url.split(['@', '/']).find(|part| part.starts_with("127.0.0.1:")).unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
        let plan = Arc::new(Plan { passing: AtomicI64::new(-1), ..Plan::default() });
        let shared = Arc::clone(&plan);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, plan) = (TcpStream::connect(&server).unwrap(), Arc::clone(&shared));
                std::thread::spawn(move || relay(client, server, &plan));
            }
        });
        Self { url, plan }
    }

    pub fn cut_after(&self, requests: i64, delivers: bool) {
        self.plan.delivers.store(delivers, SeqCst);
        self.plan.passing.store(requests, SeqCst);
    }

    /// From now on their requests vanish, as behind a firewall that has forgotten them.
    pub fn silence_open_connections(&self) {
        self.plan.silences.fetch_add(1, SeqCst);
    }

    /// Puts other text, padded to the same length, in place of `text` in each request.
    pub fn replace(&self, text: &'static str, other: &str) {
        self.plan.replacement.set((text, format!("{other:0$}", text.len()))).unwrap();
    }

    /// Calls off the cut, and says whether it had happened.
    pub fn has_cut(&self) -> bool {
        self.plan.passing.swap(-1, SeqCst) < 0
    }
}

fn relay(mut client: TcpStream, mut server: TcpStream, plan: &Plan) {
    client.set_nodelay(true).and(server.set_nodelay(true)).unwrap();
    let (mut to_client, mut from_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
    let answers = std::thread::spawn(move || {
        let _ = std::io::copy(&mut from_server, &mut to_client);
        let _ = (to_client.shutdown(Shutdown::Both), from_server.shutdown(Shutdown::Both));
    });
    let mut buffer = vec![0; 1 << 16];
    let silences = plan.silences.load(SeqCst);
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        if plan.silences.load(SeqCst) > silences {
            continue;
        }
        if let Some((text, other)) = plan.replacement.get()
            && let Some(at) = buffer[..length].windows(text.len()).position(|part| part == text.as_bytes())
        {
            buffer[at..at + text.len()].copy_from_slice(other.as_bytes());
        }
        let is_fatal = plan.passing.fetch_sub(1, SeqCst) == 0;
        if is_fatal {
            let _ = client.shutdown(Shutdown::Both);
        }
        if !is_fatal || plan.delivers.load(SeqCst) {
            let _ = server.write_all(&buffer[..length]);
        }
        if is_fatal {
            break;
        }
    }
    let _ = server.shutdown(Shutdown::Write);
    let _ = answers.join();
}
