//! The places where SQLite's and MySQL's grammars go beyond sqlparser's.

use sqlparser::{keywords::Keyword, tokenizer::Token};

use super::{
    Feed,
    keywords::{keyword, upper},
    tables::{after_lock, after_system_time, clause},
};
use crate::{
    Dialect, Finding, Rule,
    finding::Stop,
    parse::sqlite_mysql::{grammar::PREFIX_OPERATOR, sort_keys},
    text::{Kind, Run, Tokens, deeper},
};

const SELECT_MODIFIERS: &[&str] = &[
    "all",
    "distinct",
    "distinctrow",
    "high_priority",
    "straight_join",
    "sql_small_result",
    "sql_big_result",
    "sql_buffer_result",
    "sql_cache",
    "sql_no_cache",
    "sql_calc_found_rows",
];

/// Words after which a value must come, in both engines and in MySQL alone.
const BEFORE_VALUE: &[&str] = &[
    "select", "distinct", "from", "where", "having", "and", "or", "not", "by", "on", "when", "then", "else", "case",
    "like", "between", "is", "join", "limit",
];
const BEFORE_MYSQL_VALUE: &[&str] = &["xor", "interval", "div", "mod"];

/// Whether a value, or a name, ends at this token.
pub(super) fn ends_value(tokens: &Tokens<'_>, at: usize) -> bool {
    match tokens.kind(at) {
        Kind::Word | Kind::Reserved => {
            !(tokens.is_any(at, BEFORE_VALUE)
                || tokens.dialect == Dialect::Mysql && tokens.is_any(at, BEFORE_MYSQL_VALUE))
        }
        Kind::Operator | Kind::Open | Kind::Comma | Kind::Dot | Kind::Semicolon | Kind::End => false,
        _ => true,
    }
}

impl Feed<'_, '_> {
    /// Feeds the construct that starts with the word at `at`, if it needs respelling, and gives the index after it.
    pub(super) fn respell(&mut self, at: usize, end: usize) -> Result<Option<usize>, Stop> {
        let tokens = self.tokens;
        let is_mysql = tokens.dialect == Dialect::Mysql;
        let is_call = tokens.kind(at + 1) == Kind::Open;
        let is_infix = self.follows_value(at);
        let mut buffer = [0; 20];
        Ok(Some(match upper(tokens.word(at), &mut buffer) {
            b"FROM"
                if tokens.is_any(at + 1, &["first", "last"])
                    && tokens.is_any(at + 2, &["over", "respect"])
                    && tokens.kind(at.wrapping_sub(1)) == Kind::Close
                    && is_mysql =>
            {
                at + 2
            }
            b"FROM" if tokens.starts_from(at) => {
                self.note_tables(at + 1..end);
                return Ok(None);
            }
            b"FOR" if is_mysql && tokens.is(at + 1, "system_time") => after_system_time(tokens, at + 2)?,
            b"GROUP" if is_mysql && tokens.is(at + 1, "by") => return self.sorted_groups(at + 2..end),
            b"SELECT" if is_mysql => {
                let first = (at + 1..end).find(|at| !tokens.is_any(*at, SELECT_MODIFIERS)).unwrap_or(end);
                self.keyword(Keyword::SELECT);
                if (at + 1..first).any(|at| tokens.is_any(at, &["distinct", "distinctrow"])) {
                    self.keyword(Keyword::DISTINCT);
                }
                first
            }
            b"TABLE" if is_mysql => {
                self.select_all();
                at + 1
            }
            // sqlparser sees no subquery in `(VALUES …)`.
            b"VALUES" if tokens.kind(at.wrapping_sub(1)) == Kind::Open && (!is_mysql || tokens.is(at + 1, "row")) => {
                let rest = at + 1..tokens.inside(at - 1).end.min(end);
                self.select_all();
                self.push(Token::LParen);
                self.keyword(Keyword::VALUES);
                self.arguments(rest.clone())?;
                self.replace(rest.end, Token::RParen)
            }
            b"IN" if !is_mysql && (tokens.is_name(at + 1) || tokens.kind(at + 1) == Kind::Text) => {
                let name = tokens.dotted(at + 1);
                let after = if tokens.kind(name.end) == Kind::Open { tokens.after(name.end) } else { name.end };
                self.keyword(Keyword::IN);
                self.push(Token::LParen);
                self.select_all();
                deeper(|| self.run(name.start..after))?;
                self.push(Token::RParen);
                after
            }
            b"INTO" if is_mysql => {
                let is_file = tokens.is_any(at + 1, &["outfile", "dumpfile"]);
                let (rule, words) =
                    if is_file { (Rule::FileAccess, at..at + 2) } else { (Rule::SessionControl, at..at + 1) };
                let subject =
                    if is_file { format!("INTO {}", tokens.word(at + 1).to_uppercase()) } else { "INTO".to_owned() };
                return Err(Finding::new(rule, &subject, Some(tokens.span(words))).into());
            }
            b"FOR" | b"LOCK" if is_mysql && tokens.starts_lock(at) => {
                self.statement.fact(Rule::LocksRows, "", Some(tokens.span(at..at + 2)));
                after_lock(tokens, at)?
            }
            b"NEXT" | b"PREVIOUS" if is_mysql && tokens.are(at + 1, &["value", "for"]) => {
                if tokens.is(at, "next") {
                    self.statement.fact(Rule::AdvancesSequence, "NEXT VALUE FOR", Some(tokens.span(at..at + 3)));
                }
                self.words(at..tokens.dotted(at + 3).end)
            }
            b"CURRENT_DATE" | b"CURRENT_TIME" | b"CURRENT_TIMESTAMP" | b"CURRENT_USER" | b"CURRENT_ROLE"
            | b"LOCALTIME" | b"LOCALTIMESTAMP" | b"UTC_DATE" | b"UTC_TIME" | b"UTC_TIMESTAMP"
                if is_mysql && !is_call =>
            {
                self.words(at..at + 1)
            }
            b"DATE" | b"TIME" | b"TIMESTAMP" if is_mysql && tokens.kind(at + 1) == Kind::Text => self.words(at..at + 2),
            [b'_', ..]
                if is_mysql
                    && matches!(tokens.kind(at + 1), Kind::Text | Kind::Number)
                    && is_charset(tokens.word(at)) =>
            {
                self.words(at..(at + 2..end).find(|at| tokens.kind(*at) != Kind::Text).unwrap_or(end))
            }
            b"INTERVAL" if is_mysql => return self.interval(at, end).map(Some),
            b"BINARY" if is_mysql && !tokens.follows(at, &["collate"]) => self.replace(at + 1, PREFIX_OPERATOR),
            b"NOT" if tokens.syntax.not_binds_tightly && !is_infix && !tokens.follows(at, &["is"]) => {
                self.replace(at + 1, PREFIX_OPERATOR)
            }
            b"DIV" | b"MOD" if is_mysql && is_infix => self.named_operator(at + 1, tokens.word(at)),
            b"MEMBER" if is_mysql && is_infix && (is_call || tokens.is(at + 1, "of")) => {
                self.named_operator(at + 2 - usize::from(is_call), "member of")
            }
            b"SOUNDS" if is_mysql && tokens.is(at + 1, "like") && is_infix => {
                self.named_operator(at + 2, "sounds like")
            }
            _ if is_infix && is_pattern_operator(tokens, at) => self.named_operator(at + 1, tokens.word(at)),
            b"NOT" if is_infix && is_pattern_operator(tokens, at + 1) => {
                self.named_operator(at + 2, &format!("not {}", tokens.word(at + 1)))
            }
            b"ISNULL" | b"NOTNULL" if !is_mysql => {
                self.keyword(Keyword::IS);
                if tokens.is(at, "notnull") {
                    self.keyword(Keyword::NOT);
                }
                self.keyword(Keyword::NULL);
                at + 1
            }
            b"STRAIGHT_JOIN" if is_mysql => {
                self.keyword(Keyword::JOIN);
                at + 1
            }
            b"CROSS" if tokens.is(at + 1, "join") && is_infix => at + 1,
            b"ROWS"
                if is_mysql
                    && tokens.is(at + 1, "examined")
                    && matches!(tokens.kind(at + 2), Kind::Number | Kind::Param) =>
            {
                at + 3
            }
            b"COLLATE" if at + 1 < end && (tokens.is_name(at + 1) || tokens.kind(at + 1) == Kind::Text) => {
                self.keyword(Keyword::COLLATE);
                self.token(at + 1, at + 2)?
            }
            b"COLLATE" => return Err(tokens.unexpected(at + 1)),
            b"USE" | b"FORCE" | b"IGNORE" if is_mysql && tokens.is_any(at + 1, &["index", "key"]) => {
                let list = (at + 2..end.min(at + 6)).find(|at| tokens.kind(*at) == Kind::Open);
                tokens.after(list.ok_or_else(|| tokens.unexpected(at + 2))?)
            }
            b"PARTITION" if is_mysql && is_call => tokens.after(at + 1),
            b"INDEXED" if !is_mysql && tokens.is(at + 1, "by") => at + 3,
            b"NOT" if !is_mysql && tokens.is(at + 1, "indexed") && ends_value(tokens, at.wrapping_sub(1)) => at + 2,
            b"AS"
                if !is_mysql
                    && (tokens.word(at + 2) == "(" && tokens.word(at + 1).eq_ignore_ascii_case("materialized")
                        || tokens.are(at + 1, &["not", "materialized"])) =>
            {
                self.keyword(Keyword::AS);
                at + 2 + usize::from(tokens.is(at + 1, "not"))
            }
            b"WITH" if is_mysql && tokens.is(at + 1, "rollup") && is_infix => {
                self.push(Token::Comma);
                self.words(at..at + 2)
            }
            b"RESPECT" if tokens.are(at + 1, &["nulls", "over"]) => at + 2,
            b"EXCLUDE"
                if tokens.follows(at, &["row", "preceding", "following"])
                    && tokens.is_any(at + 1, &["no", "current", "group", "ties"]) =>
            {
                at + if tokens.is_any(at + 1, &["no", "current"]) { 3 } else { 2 }
            }
            b"MATCH" if is_mysql && !is_call => return self.bare_match(at, end).map(Some),
            name if is_call => return self.call(name, at),
            _ => return Ok(None),
        }))
    }

    /// The keyword that a word is here. Neither engine reserves all of them, so some can be names.
    pub(super) fn role(&mut self, at: usize) -> Keyword {
        use Keyword as K;
        let tokens = self.tokens;
        let stands_alone = || {
            let is_operator = tokens.kind(at + 1) == Kind::Operator && !tokens.is_any(at + 1, &["-", "+", "~"]);
            is_operator
                || matches!(tokens.kind(at + 1), Kind::Comma | Kind::Close | Kind::Semicolon | Kind::End)
                || tokens.is_any(at + 1, &["from", "where", "on", "order", "having", "limit", "union"])
                || tokens.are(at + 1, &["group", "by"])
        };
        match keyword(tokens.word(at)) {
            K::CASE => {
                self.cases += 1;
                K::CASE
            }
            K::END if self.cases > 0 && self.follows_value(at) => {
                self.cases -= 1;
                K::END
            }
            K::END => K::NoKeyword,
            K::XOR | K::LATERAL | K::ANY | K::SOME | K::SEPARATOR if tokens.dialect == Dialect::Sqlite => K::NoKeyword,
            K::WITH if tokens.dialect == Dialect::Sqlite && self.follows_value(at) => K::NoKeyword,
            K::LIKE | K::BY if tokens.dialect == Dialect::Sqlite && stands_alone() => K::NoKeyword,
            K::OFFSET
            | K::FETCH
            | K::FULL
            | K::WINDOW
            | K::FILTER
            | K::OVER
            | K::WITHIN
            | K::LATERAL
            | K::PARTITION
            | K::ESCAPE
            | K::SEPARATOR
            | K::XOR
            | K::ANY
            | K::SOME
                if stands_alone() =>
            {
                K::NoKeyword
            }
            keyword => keyword,
        }
    }

    /// MariaDB can sort by the keys of a GROUP BY, which start `rest`.
    fn sorted_groups(&mut self, rest: Run) -> Result<Option<usize>, Stop> {
        let tokens = self.tokens;
        let keys = clause(tokens, rest);
        if tokens.find(keys.clone(), &["asc", "desc"]).is_none() {
            return Ok(None);
        }
        self.keyword(Keyword::GROUP);
        self.keyword(Keyword::BY);
        self.list(sort_keys(tokens, keys.clone()), &Token::Comma)?;
        Ok(Some(keys.end))
    }

    fn replace(&mut self, next: usize, token: Token) -> usize {
        self.push(token);
        next
    }

    fn named_operator(&mut self, next: usize, name: &str) -> usize {
        self.operator(name);
        next
    }

    pub(super) fn select_all(&mut self) {
        self.keyword(Keyword::SELECT);
        self.push(Token::Mul);
        self.keyword(Keyword::FROM);
    }
}

/// In SQLite these words can also be aliases, which no value follows.
fn is_pattern_operator(tokens: &Tokens<'_>, at: usize) -> bool {
    match tokens.dialect {
        Dialect::Mysql => tokens.is_any(at, &["regexp", "rlike"]),
        _ => {
            tokens.is_any(at, &["regexp", "glob", "match"])
                && !matches!(tokens.kind(at + 1), Kind::Comma | Kind::Close | Kind::Semicolon | Kind::End)
                && !tokens.is_any(at + 1, &["join", "on", "using", "as"])
                && !clause(tokens, at + 1..at + 2).is_empty()
        }
    }
}

/// `_name 'text'` is a column and its alias, unless the name is a character set's.
fn is_charset(word: &str) -> bool {
    const CHARSETS: &str = "armscii8 ascii big5 binary cp1250 cp1251 cp1256 cp1257 cp850 cp852 cp866 cp932 dec8 \
        eucjpms euckr gb18030 gb2312 gbk geostd8 greek hebrew hp8 keybcs2 koi8r koi8u latin1 latin2 latin5 latin7 macce \
        macroman sjis swe7 tis620 ucs2 ujis utf16 utf16le utf32 utf8 utf8mb3 utf8mb4";
    word.strip_prefix('_').is_some_and(|name| CHARSETS.split(' ').any(|charset| charset.eq_ignore_ascii_case(name)))
}
