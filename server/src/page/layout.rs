//! The frame around every page, and the small parts that they share.

use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use axum::http::header;
use axum::response::{Html, IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sandal_adapters::Error;

use super::Visitor;

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("live.js");

/// No style or script runs but those two, whatever a row holds.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = |text: &str| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes()));
    format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; connect-src 'self'; img-src data:; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
        hash(STYLE),
        hash(SCRIPT)
    )
});

const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24'%3E\
    %3Cpath fill='%230f766e' d='M12 2 4 5v6c0 5 3.4 9.4 8 11 4.6-1.6 8-6 8-11V5z'/%3E%3C/svg%3E";

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Waiting,
    History,
}

pub fn served(markup: Markup) -> Response {
    ([(header::CONTENT_SECURITY_POLICY, POLICY.as_str())], Html(markup.into_string())).into_response()
}

pub fn document(title: &str, body: Markup) -> Response {
    served(html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Sandal" }
                link rel="icon" href=(ICON);
                style { (PreEscaped(STYLE)) }
            }
            body { (body) script type="module" { (PreEscaped(SCRIPT)) } }
        }
    })
}

pub fn brand() -> Markup {
    html! {
        a.brand href="/" {
            svg viewBox="0 0 24 24" aria-hidden="true" {
                path.shield d="M12 2 4 5v6c0 5 3.4 9.4 8 11 4.6-1.6 8-6 8-11V5z" {}
                path.tick d="m8.5 12 2.5 2.5 4.5-5" {}
            }
            span { "Sandal" }
        }
    }
}

pub fn signed_in(visitor: &Visitor, tab: Option<Tab>, title: &str, waiting: Option<u64>, content: Markup) -> Response {
    let (approver, waiting) = (&visitor.desk.approver, waiting.unwrap_or(0));
    let current = |own| (tab == Some(own)).then_some("page");
    document(
        title,
        html! {
            a.skip href="#content" { "Skip to the content" }
            header.top {
                (brand())
                nav aria-label="Pages" {
                    a href="/" aria-current=[current(Tab::Waiting)] {
                        "Waiting " span #count .count aria-live="polite" hidden[waiting == 0] { (waiting) }
                    }
                    a href="/history" aria-current=[current(Tab::History)] { "History" }
                }
                form.account method="post" action="/signout" {
                    (csrf(&visitor.csrf))
                    span.who {
                        (visible(&approver.name))
                        @if let Some(tenant) = &approver.tenant { " · tenant " (visible(tenant)) }
                        @if approver.unmasked { " · unmasked" }
                    }
                    button.quiet { "Sign out" }
                }
            }
            main #content { (content) }
        },
    )
}

pub fn csrf(token: &str) -> Markup {
    html! { input type="hidden" name="csrf" value=(token); }
}

pub fn problem(error: &Error) -> Markup {
    html! {
        p.banner.problem role="alert" {
            strong { (sentence(error.message())) }
            @if let Some(hint) = error.hint() { " " (sentence(hint)) }
        }
    }
}

/// A message of ours as a sentence, with what it has in backticks as code.
pub fn sentence(message: &str) -> Markup {
    let mut letters = message.trim_end_matches('.').chars();
    let text: String = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (visible(part)) } } @else { (visible(part)) }
        }
        "."
    }
}

/// The text with the characters spelled out that would hide or reorder its neighbours.
pub fn visible(text: &str) -> String {
    let hides = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
    };
    text.replace("\r\n", "\n").chars().fold(String::new(), |mut shown, c| {
        if hides(c) {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
        shown
    })
}

/// An RFC 3339 time, which the script puts in the reader's zone.
pub fn time(at: &str) -> Markup {
    html! { time datetime=(at) { (at.get(..16).unwrap_or(at).replace('T', " ")) " UTC" } }
}

/// `1 row`, `14,821 rows`.
pub fn rows(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{} {}", groups.join(","), if number == 1 { "row" } else { "rows" })
}
