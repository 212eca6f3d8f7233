//! The places where SQLite's and MySQL's grammars go beyond sqlparser's.

use sqlparser::{keywords::Keyword, tokenizer::Token};

use super::{
    feed::Feed,
    keywords::{keyword, upper},
    unquote,
};
use crate::{
    Dialect, Finding, Rule,
    guard::Stop,
    rules::filter::matches_any_text,
    sql::{
        paging::starts_lock,
        tokens::{Kind, Run, Tokens},
        walk::deeper,
    },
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

const TIME_UNITS: &[&str] = &["microsecond", "second", "minute", "hour", "day", "week", "month", "quarter", "year"];

/// Words after which a value must come, in both engines and in MySQL alone.
const BEFORE_VALUE: &[&str] = &[
    "select", "distinct", "from", "where", "having", "and", "or", "not", "by", "on", "when", "then", "else", "case",
    "like", "between", "is", "join", "limit",
];
const BEFORE_MYSQL_VALUE: &[&str] = &["xor", "interval", "div", "mod"];

/// Whether a value, or a name, ends at this token.
fn ends_value(tokens: &Tokens<'_>, at: usize) -> bool {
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
    pub fn respell(&mut self, at: usize, end: usize) -> Result<Option<usize>, Stop> {
        let tokens = self.tokens;
        let is_mysql = tokens.dialect == Dialect::Mysql;
        let is_call = tokens.kind(at + 1) == Kind::Open;
        let is_infix = || ends_value(tokens, at.wrapping_sub(if tokens.follows(at, &["not"]) { 2 } else { 1 }));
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
            b"FOR" | b"LOCK" if is_mysql && starts_lock(tokens, at) => {
                self.report.fact(Rule::LocksRows, "", Some(tokens.span(at..at + 2)));
                let is_part = |at: &usize| {
                    tokens.kind(*at) != Kind::Open
                        && !tokens.is_any(*at, &["into", "union", "on", "limit", "order", "except", "intersect"])
                };
                tokens.level(at..end).take_while(is_part).last().unwrap_or(at) + 1
            }
            b"NEXT" | b"PREVIOUS" if is_mysql && tokens.are(at + 1, &["value", "for"]) => {
                if tokens.is(at, "next") {
                    self.report.fact(Rule::AdvancesSequence, "NEXT VALUE FOR", Some(tokens.span(at..at + 3)));
                }
                self.opaque_value();
                tokens.dotted(at + 3).end
            }
            b"CURRENT_DATE" | b"CURRENT_TIME" | b"CURRENT_TIMESTAMP" if !is_call => {
                self.replace(at + 1, Token::Placeholder(String::new()))
            }
            b"CURRENT_USER" | b"LOCALTIME" | b"LOCALTIMESTAMP" | b"UTC_DATE" | b"UTC_TIME" | b"UTC_TIMESTAMP"
                if is_mysql && !is_call =>
            {
                self.replace(at + 1, Token::Placeholder(String::new()))
            }
            b"DATE" | b"TIME" | b"TIMESTAMP" if is_mysql && tokens.kind(at + 1) == Kind::Text => {
                self.replace(at + 2, Token::Placeholder(String::new()))
            }
            [b'_', ..]
                if is_mysql
                    && is_charset(tokens.word(at))
                    && matches!(tokens.kind(at + 1), Kind::Text | Kind::Number) =>
            {
                at + 1
            }
            b"INTERVAL" if is_mysql => return self.interval(at, end).map(Some),
            b"BINARY" if is_mysql => self.replace(at + 1, Token::Plus),
            b"DIV" | b"MOD" if is_mysql && is_infix() => self.replace(at + 1, Token::Mod),
            b"MEMBER" if is_mysql && is_infix() && (is_call || tokens.is(at + 1, "of")) => {
                self.replace(at + 2 - usize::from(is_call), Token::Mod)
            }
            b"SOUNDS" if is_mysql && tokens.is(at + 1, "like") && is_infix() => self.replace(at + 2, Token::Mod),
            b"REGEXP" | b"RLIKE" | b"GLOB" | b"MATCH" if is_infix() && is_pattern_operator(tokens, at) => {
                self.keyword(Keyword::LIKE);
                let pattern = unquote(tokens.word(at + 1));
                let matches_all = if tokens.is(at, "glob") { pattern == "*" } else { matches_any_text(&pattern) };
                let is_literal =
                    tokens.kind(at + 1) == Kind::Text && !matches!(tokens.kind(at + 2), Kind::Text | Kind::Dot);
                if is_literal && matches_all {
                    self.replace(at + 2, Token::SingleQuotedString("%".to_owned()))
                } else {
                    at + 1
                }
            }
            b"ISNULL" | b"NOTNULL" if !is_mysql => {
                self.keyword(Keyword::IS);
                tokens.is(at, "notnull").then(|| self.keyword(Keyword::NOT));
                self.keyword(Keyword::NULL);
                at + 1
            }
            b"STRAIGHT_JOIN" if is_mysql => {
                self.keyword(Keyword::JOIN);
                at + 1
            }
            b"CROSS" if tokens.is(at + 1, "join") => at + 1,
            b"ROWS"
                if is_mysql
                    && tokens.is(at + 1, "examined")
                    && matches!(tokens.kind(at + 2), Kind::Number | Kind::Param) =>
            {
                at + 3
            }
            b"COLLATE" if at + 1 < end && (tokens.is_name(at + 1) || tokens.kind(at + 1) == Kind::Text) => at + 2,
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
            b"WITH" if is_mysql && tokens.is(at + 1, "rollup") && ends_value(tokens, at.wrapping_sub(1)) => at + 2,
            b"RESPECT" if tokens.are(at + 1, &["nulls", "over"]) => at + 2,
            b"EXCLUDE"
                if tokens.follows(at, &["row", "preceding", "following"])
                    && tokens.is_any(at + 1, &["no", "current", "group", "ties"]) =>
            {
                at + if tokens.is_any(at + 1, &["no", "current"]) { 3 } else { 2 }
            }
            b"AGAINST" if is_mysql && is_call && tokens.kind(at.wrapping_sub(1)) == Kind::Close => {
                let inside = tokens.inside(at + 1);
                let is_mode = |at: &usize| {
                    tokens.is(*at, "with") || tokens.is(*at, "in") && tokens.is_any(at + 1, &["boolean", "natural"])
                };
                self.push(Token::Mod);
                deeper(|| {
                    self.bracketed(inside.start..tokens.level(inside.clone()).find(is_mode).unwrap_or(inside.end))
                })?;
                inside.end + 1
            }
            b"CAST" if is_call => return self.special_call(at, "", &["as", "at"]).map(Some),
            name if is_mysql && is_call => match name {
                b"CONVERT" => return self.special_call(at, "", &["using", ","]).map(Some),
                b"CHAR" | b"WEIGHT_STRING" => return self.special_call(at, "", &["using", "as"]).map(Some),
                b"JSON_VALUE" => {
                    return self.special_call(at, "", &["returning", "default", "error", "null"]).map(Some);
                }
                b"JSON_TABLE" => return self.special_call(at, "", &[","]).map(Some),
                b"POSITION" => return self.special_call(at, "in", &[]).map(Some),
                b"EXTRACT" | b"TRIM" | b"SUBSTRING" | b"SUBSTR" | b"MID" => {
                    return self.special_call(at, "from", &[]).map(Some);
                }
                _ => return Ok(None),
            },
            _ => return Ok(None),
        }))
    }

    /// The keyword that a word is here. Neither engine reserves all of them, so some can be names.
    pub fn role(&mut self, at: usize) -> Keyword {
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
            K::END if self.cases > 0 && ends_value(tokens, at.wrapping_sub(1)) => {
                self.cases -= 1;
                K::END
            }
            K::END => K::NoKeyword,
            K::XOR | K::LATERAL | K::ANY | K::SOME | K::SEPARATOR if tokens.dialect == Dialect::Sqlite => K::NoKeyword,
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

    /// Feeds an opening bracket, and gives the index of the next token to feed.
    pub fn open_bracket(&mut self, at: usize) -> Result<usize, Stop> {
        let tokens = self.tokens;
        self.push(Token::LParen);
        // The word that starts an ODBC escape only says what kind of value follows.
        if tokens.word(at) == "{" {
            return if tokens.is_name(at + 1) { Ok(at + 2) } else { Err(tokens.unexpected(at + 1)) };
        }
        let inside = tokens.inside(at);
        let holds_tables = tokens.follows(at, &["from", "join", "straight_join"])
            && !tokens.is(at.wrapping_sub(2), "distinct")
            && tokens.find(inside.clone(), &["select", "with", "values", "table", "union", "order", "limit"]).is_none();
        let Some(lists) = holds_tables.then(|| tokens.split(inside.clone())).filter(|lists| lists.len() > 1) else {
            return Ok(at + 1);
        };
        // sqlparser takes no commas between tables in brackets.
        for tables in lists {
            (tables.start > inside.start).then(|| self.keyword(Keyword::JOIN));
            self.arguments(tables)?;
        }
        Ok(inside.end)
    }

    fn replace(&mut self, next: usize, token: Token) -> usize {
        self.push(token);
        next
    }

    fn select_all(&mut self) {
        self.keyword(Keyword::SELECT);
        self.push(Token::Mul);
        self.keyword(Keyword::FROM);
    }

    /// `INTERVAL amount unit` becomes `+(amount)`, and the function `INTERVAL(a, b)` becomes `+(a, b)`.
    fn interval(&mut self, at: usize, end: usize) -> Result<usize, Stop> {
        let tokens = self.tokens;
        self.push(Token::Plus);
        if tokens.kind(at + 1) == Kind::Open && tokens.split(tokens.inside(at + 1)).len() > 1 {
            return Ok(at + 1);
        }
        let is_unit = |at: &usize| {
            let word = tokens.word(*at);
            let last = word.rsplit('_').next().unwrap_or(word);
            tokens.get(*at).is_word()
                && TIME_UNITS.iter().any(|unit| unit.eq_ignore_ascii_case(last))
                && ends_value(tokens, at - 1)
        };
        let unit = tokens.level(at + 1..end).take_while(|at| tokens.kind(*at) != Kind::Comma).find(is_unit);
        let unit = unit.ok_or_else(|| {
            let finding = Finding::new(Rule::SyntaxError, "this interval has no unit", Some(tokens.span(at..at + 2)));
            finding.hinting("in MySQL the unit follows the amount, in the singular: `INTERVAL 7 DAY`")
        })?;
        deeper(|| self.bracketed(at + 1..unit))?;
        Ok(unit + 1)
    }

    /// A call with keywords between its arguments. `separator` and FOR become commas, and from the first of `tails` on
    /// there are only types, names of character sets and literals.
    fn special_call(&mut self, at: usize, separator: &str, tails: &[&str]) -> Result<usize, Stop> {
        let tokens = self.tokens;
        let inside = tokens.inside(at + 1);
        let is_tail = |at: &usize| {
            let is_literal_clause =
                !tokens.is_any(*at, &["null", "error", "default"]) || tokens.kind(at - 1) == Kind::Text;
            let is_zone = !tokens.is(*at, "at") || tokens.is(at + 1, "time");
            *at > inside.start
                && (tokens.is_any(*at, tails) && is_literal_clause && is_zone
                    || tokens.word(*at) == "," && tails.contains(&","))
        };
        let end = tokens.level(inside.clone()).find(is_tail).unwrap_or(inside.end);
        if let Some(query) = (end..inside.end)
            .find(|at| tokens.word(*at).eq_ignore_ascii_case("select") && tokens.kind(at - 1) == Kind::Open)
        {
            return Err(tokens.unexpected(query));
        }
        let is_cast = tokens.is(at, "cast");
        if is_cast && end + 1 >= inside.end {
            return Err(tokens.unexpected(inside.end));
        }
        let skips_first = tokens.is(at, "extract")
            || tokens.is(at, "trim") && tokens.is_any(inside.start, &["both", "leading", "trailing"]);
        let mut start = inside.start + usize::from(skips_first);
        self.token(at, at + 1)?;
        self.push(Token::LParen);
        let is_separator = |at: &usize| !separator.is_empty() && tokens.is_any(*at, &[separator, "for"]);
        for separator in tokens.level(start..end).filter(is_separator) {
            if separator > start {
                self.arguments(start..separator)?;
                self.push(Token::Comma);
            }
            start = separator + 1;
        }
        self.arguments(start..end)?;
        self.token(inside.end, inside.end + 1)
    }

    fn arguments(&mut self, run: Run) -> Result<(), Stop> {
        deeper(|| self.required(run))
    }
}

/// In SQLite these words can also be aliases, which no value follows.
fn is_pattern_operator(tokens: &Tokens<'_>, at: usize) -> bool {
    match tokens.dialect {
        Dialect::Mysql => tokens.is_any(at, &["regexp", "rlike"]),
        _ => {
            !tokens.is(at, "rlike")
                && !matches!(tokens.kind(at + 1), Kind::Comma | Kind::Close | Kind::End)
                && !tokens.is(at + 1, "from")
        }
    }
}

/// `_name 'text'` is a column and its alias, unless the name is a character set's.
fn is_charset(word: &str) -> bool {
    const FAMILIES: &[&str] = &[
        "_utf8", "_utf8mb3", "_utf8mb4", "_utf16", "_utf32", "_ucs2", "_latin1", "_latin2", "_ascii", "_binary",
        "_cp1251", "_gbk", "_sjis",
    ];
    FAMILIES.iter().any(|family| family.eq_ignore_ascii_case(word))
}
