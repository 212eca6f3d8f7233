//! A loopback server that speaks the wire formats of Gemini, OpenAI and Anthropic, and plays a script of replies.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::Home;

pub const PROVIDERS: [&str; 3] = ["google", "openai", "anthropic"];

pub enum Reply {
    Text(String),
    /// Streams the text, then closes without the format's end marker.
    Cut(&'static str),
    /// Streams the text, then says nothing more until the client leaves.
    Stall(&'static str),
    /// An error event inside a stream that began well.
    Broken(&'static str),
    Garbage,
    BadKey,
    UnknownModel,
    /// Asks for a wait of this many seconds.
    RateLimit(u64),
    /// This HTTP status, with no wait.
    Status(u16),
    /// A redirect to this URL.
    Redirect(String),
}

pub fn text(text: &str) -> Reply {
    Reply::Text(text.to_owned())
}

pub fn plan(query: &str, params: Value) -> Reply {
    Reply::Text(json!({"query": query, "params": params}).to_string())
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub headers: String,
    pub body: String,
}

pub struct Provider {
    pub url: String,
    script: Arc<Mutex<VecDeque<Reply>>>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Provider {
    pub fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let provider =
            Self { url, script: Arc::new(Mutex::new(replies.into_iter().collect())), requests: Arc::default() };
        let (script, requests) = (provider.script.clone(), provider.requests.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let request = read(&stream);
                requests.lock().unwrap().push(request.clone());
                let reply = (!request.path.split('?').next().unwrap().ends_with("/models"))
                    .then(|| script.lock().unwrap().pop_front());
                std::thread::spawn(move || match reply {
                    Some(reply) => respond(&mut stream, &request, reply.unwrap_or(Reply::Garbage)),
                    None => list_models(&mut stream, &request),
                });
            }
        });
        provider
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// A home in which every provider is this server, and none has a key.
    pub fn keyless_home(&self) -> Home {
        let names = ["GOOGLE_GEMINI_BASE_URL", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"];
        names.iter().fold(Home::new(), |home, name| home.with(name, &self.url))
    }

    /// As above, with a key for each: `google-test-key` and so on.
    pub fn home(&self) -> Home {
        let keys = ["GEMINI_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"].into_iter().zip(PROVIDERS);
        keys.fold(self.keyless_home(), |home, (name, provider)| home.with(name, &format!("{provider}-test-key")))
    }
}

fn read(stream: &TcpStream) -> Request {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut body).unwrap();
    Request { path: head[0].split(' ').nth(1).unwrap().to_owned(), headers: head[1..].join("\n"), body }
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Gemini,
    ChatCompletions,
    Responses,
    Messages,
}

fn respond(stream: &mut TcpStream, request: &Request, reply: Reply) -> std::io::Result<()> {
    let format = match request.path.trim_start_matches("/gateway") {
        "/v1/chat/completions" => Format::ChatCompletions,
        "/v1/responses" => Format::Responses,
        "/v1/messages" => Format::Messages,
        path if path.starts_with("/v1beta/models/") && path.ends_with(":streamGenerateContent?alt=sse") => {
            Format::Gemini
        }
        _ => return refuse(stream, Format::ChatCompletions, 404, "no such path", None),
    };
    let said = match &reply {
        Reply::BadKey if format == Format::Gemini => return refuse(stream, format, 400, "API key not valid.", None),
        Reply::BadKey => return refuse(stream, format, 401, &format!("bad key in {}", request.headers), None),
        Reply::UnknownModel => return refuse(stream, format, 404, "model not found", None),
        Reply::RateLimit(seconds) => return refuse(stream, format, 429, "slow down", Some(*seconds)),
        Reply::Status(status) => return send_json(stream, *status, "retry-after: 0\r\n", &json!({})),
        Reply::Redirect(url) => {
            return send_json(stream, 307, &format!("location: {url}{}\r\n", request.path), &json!({}));
        }
        Reply::Text(text) => text.as_str(),
        Reply::Cut(text) | Reply::Stall(text) => text,
        Reply::Garbage | Reply::Broken(_) => "",
    };
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")?;
    if format == Format::Messages {
        event(
            stream,
            &json!({"type": "message_start", "message": {"role": "assistant", "usage": {"input_tokens": 1}}}),
        )?;
        event(
            stream,
            &json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        )?;
    }
    for piece in said.chars().collect::<Vec<_>>().chunks(7) {
        event(stream, &delta(format, &piece.iter().collect::<String>()))?;
    }
    match reply {
        Reply::Text(_) => finish(stream, format),
        Reply::Stall(_) => stream.read(&mut [0]).map(drop),
        Reply::Garbage => stream.write_all(b"event: content_block_delta\ndata: {not json\n\n"),
        Reply::Broken(message) => event(stream, &json!({"type": "error", "error": {"message": message}})),
        _ => Ok(()),
    }
}

fn event(stream: &mut TcpStream, data: &Value) -> std::io::Result<()> {
    let name = data["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
    stream.write_all(format!("{name}data: {data}\n\n").as_bytes())
}

fn delta(format: Format, text: &str) -> Value {
    match format {
        Format::Gemini => json!({"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}]}),
        Format::ChatCompletions => {
            json!({"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": null}]})
        }
        Format::Responses => {
            json!({"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": text})
        }
        Format::Messages => {
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}})
        }
    }
}

fn finish(stream: &mut TcpStream, format: Format) -> std::io::Result<()> {
    match format {
        Format::Gemini => {
            event(stream, &json!({"candidates": [{"content": {"parts": [{"text": ""}]}, "finishReason": "STOP"}]}))
        }
        Format::ChatCompletions => {
            event(stream, &json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}))?;
            stream.write_all(b"data: [DONE]\n\n")
        }
        Format::Responses => {
            let response = json!({"id": "resp_1", "status": "completed", "model": "m", "output": []});
            event(stream, &json!({"type": "response.completed", "response": response}))
        }
        Format::Messages => {
            event(stream, &json!({"type": "content_block_stop", "index": 0}))?;
            event(stream, &json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {}}))?;
            event(stream, &json!({"type": "message_stop"}))
        }
    }
}

/// Gemini asks for a wait in the body, and the others in a header.
fn refuse(
    stream: &mut TcpStream,
    format: Format,
    status: u16,
    message: &str,
    wait: Option<u64>,
) -> std::io::Result<()> {
    let (mut error, mut header) = (json!({"message": message}), String::new());
    match wait {
        Some(seconds) if format == Format::Gemini => {
            let kind = "type.googleapis.com/google.rpc.RetryInfo";
            error["details"] = json!([{"@type": kind, "retryDelay": format!("{seconds}s")}]);
        }
        Some(seconds) => header = format!("retry-after: {seconds}\r\n"),
        None => {}
    }
    send_json(stream, status, &header, &json!({"error": error}))
}

/// Two pages, in every format at once.
fn list_models(stream: &mut TcpStream, request: &Request) -> std::io::Result<()> {
    let (name, token) = if request.path.contains('?') { ("later-model", "") } else { ("listed-model", "next") };
    let page = json!({
        "data": [{"id": name}], "has_more": !token.is_empty(),
        "models": [{"name": format!("models/{name}")}], "nextPageToken": token,
    });
    send_json(stream, 200, "", &page)
}

fn send_json(stream: &mut TcpStream, status: u16, headers: &str, body: &Value) -> std::io::Result<()> {
    write!(
        stream,
        "HTTP/1.1 {status} Status\r\ncontent-type: application/json\r\n{headers}connection: close\r\n\r\n{body}"
    )
}
