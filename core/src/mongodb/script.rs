//! What the tokens of a text show without parsing it: where its statements end, and where it holds passwords.

use super::lexer::{Kind, Token, tokens};
use crate::Span;

/// The statements of a script.
pub(crate) struct Script {
    /// Each without its `;`, and without the comments around it.
    pub statements: Vec<Span>,
    /// The text ends within a bracket, a string or a comment, or after an operator.
    pub is_open: bool,
}

/// A statement ends at a `;` outside brackets, or, as in JavaScript, where the next line cannot continue it.
pub(crate) fn split(text: &str) -> Script {
    let mut statements = Vec::new();
    let mut current: Option<Span> = None;
    let (mut depth, mut is_whole) = (0_usize, true);
    for token in tokens(text) {
        if depth == 0 && token.kind == Kind::Symbol(b';') {
            statements.extend(current.take());
            is_whole = true;
            continue;
        }
        if is_whole && token.starts_line && matches!(token.kind, Kind::Word | Kind::Symbol(b'{')) {
            statements.extend(current.take());
        }
        current.get_or_insert(token.span).end = token.span.end;
        match token.kind {
            Kind::Symbol(b'(' | b'[' | b'{') => depth += 1,
            Kind::Symbol(b')' | b']' | b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_whole = depth == 0 && token.ends_value() && token.kind != Kind::Unclosed && token.text != "await";
    }
    statements.extend(current);
    Script { statements, is_open: !is_whole }
}

/// Methods that take a password as a bare argument.
const LOGIN_METHODS: &[&str] = &["auth", "changeUserPassword", "addUser", "connect", "Mongo"];

/// Parts of the name of a field that holds a secret.
const SECRET_WORDS: &[&str] = &["password", "passwd", "passphrase", "pwd", "secret", "apikey", "api_key", "payload"];

/// The literals that stand under a key such as `pwd`, or among the arguments of a login.
pub(crate) fn secrets(text: &str) -> Vec<Span> {
    let mut found = Vec::new();
    // The depth at which the secret value or call began.
    let mut secret_depth: Option<usize> = None;
    let mut depth = 0_usize;
    let mut before: Option<Token<'_>> = None;
    let mut tokens = tokens(text).peekable();
    while let Some(token) = tokens.next() {
        let name = before.replace(token).map_or("", |before| before.content());
        let is_key = tokens.peek().is_some_and(|next| next.kind == Kind::Symbol(b':'));
        match token.kind {
            Kind::Symbol(b':' | b'=') if names_secret(name) => _ = secret_depth.get_or_insert(depth),
            Kind::Symbol(b'(' | b'[' | b'{') => {
                if LOGIN_METHODS.contains(&name) {
                    secret_depth.get_or_insert(depth);
                }
                depth += 1;
            }
            Kind::Symbol(b')' | b']' | b'}') => {
                depth = depth.saturating_sub(1);
                secret_depth.take_if(|began| *began > depth);
            }
            Kind::Symbol(b',' | b';') => _ = secret_depth.take_if(|began| *began >= depth),
            Kind::Text | Kind::Regex | Kind::Unclosed if secret_depth.is_some() && !is_key => found.push(token.span),
            // `0` and `1` are the flags of a projection or a sort.
            Kind::Word if secret_depth.is_some() && token.text.len() > 1 && token.text.parse::<u64>().is_ok() => {
                found.push(token.span);
            }
            _ => {}
        }
    }
    found
}

fn names_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    key == "pass" || key.ends_with("token") || SECRET_WORDS.iter().any(|word| key.contains(word))
}

#[cfg(test)]
mod tests {
    use super::{secrets, split};
    use crate::Span;

    fn pieces<'a>(text: &'a str, spans: &[Span]) -> Vec<&'a str> {
        spans.iter().filter_map(|span| text.get(span.start..span.end)).collect()
    }

    #[test]
    fn a_statement_ends_only_where_javascript_ends_it() {
        let statements = [
            "db.a.deleteMany({\n  // old ones; only\n\n  at: 'x;\\'',\n  b: /[/;)]/i,\n  c: 4 / 2 })",
            "db.a\n  // why\n\n  .find()\n  .limit(1)",
            "show collections",
            "{\"find\":\n\"a\"}",
            "db.a.drop()",
        ];
        for separator in ["\n", ";", "; // next\r\n", "\n/* ; */\n\n"] {
            let text = format!("\u{feff}// first\n{}{separator}", statements.join(separator));
            let script = split(&text);
            assert_eq!((pieces(&text, &script.statements), script.is_open), (statements.to_vec(), false));
        }
    }

    #[test]
    fn an_unfinished_statement_stays_whole() {
        for text in ["db.a.deleteMany({a: 1,\ndb.b.drop();", "db.a.find('x\n;y", "db.a.", "db.a.drop() /* x\n;y"] {
            let script = split(text);
            assert_eq!((pieces(text, &script.statements), script.is_open), (vec![text], true));
        }
    }

    #[test]
    fn passwords_are_found_whether_or_not_the_text_parses() {
        for (text, expected) in [
            ("db.auth('ana', \"it's\")", &["'ana'", "\"it's\""][..]),
            ("db.createUser({user: 'ana', \"pwd\" /* ! */ : `a` + 'b', roles: ['read']})", &["`a`", "'b'"]),
            ("db.users.find({Password: {'$in': ['a', 1234]}, name: 'n'}, {password: 0})", &["'a'", "1234"]),
            ("db.users.updateOne({_id: 1}, {$set: {'login.password': 'a}})", &["'a}})"]),
            ("db.users.find({note: 'password: x', token_count: 12})", &[]),
        ] {
            assert_eq!(pieces(text, &secrets(text)), expected);
        }
    }
}
