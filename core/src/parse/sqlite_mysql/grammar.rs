//! Tells sqlparser how SQLite and MySQL bind their operators, through its dialect hooks.

use std::any::TypeId;

use sqlparser::{
    ast::{Expr, Ident},
    dialect::{Dialect, MySqlDialect, Precedence, SQLiteDialect},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::Token,
};

/// Stands for any prefix operator that binds tightly. Its place tells which one was written.
pub(super) const PREFIX_OPERATOR: Token = Token::Tilde;

#[derive(Debug)]
pub(super) struct Grammar {
    pub is_mysql: bool,
    /// `a JOIN b JOIN c ON x ON y`, which MySQL reads as `a JOIN (b JOIN c ON x) ON y`.
    pub nests_joins: bool,
}

/// From loosest to tightest. The numbers leave room for sqlparser's own.
#[derive(Clone, Copy)]
enum Level {
    Assignment = 3,
    Or = 5,
    Xor = 7,
    And = 10,
    Not = 15,
    Equality = 20,
    /// MySQL's LIKE, IN and BETWEEN, and SQLite's `<`.
    Predicate = 21,
    BitOr = 24,
    BitAnd = 25,
    Shift = 26,
    Sum = 30,
    Product = 40,
    BitXor = 45,
    Concatenation = 46,
    Prefix = 50,
    Postfix = 60,
}

impl Grammar {
    fn engine(&self) -> &'static dyn Dialect {
        if self.is_mysql { &MySqlDialect {} } else { &SQLiteDialect {} }
    }

    /// `a = b LIKE c` is `a = (b LIKE c)` in MySQL, and `(a = b) LIKE c` in SQLite.
    fn pattern_level(&self) -> Level {
        if self.is_mysql { Level::Predicate } else { Level::Equality }
    }

    fn level_of(&self, operator: &str) -> Level {
        match operator {
            ":=" => Level::Assignment,
            "&" if self.is_mysql => Level::BitAnd,
            "<<" | ">>" if self.is_mysql => Level::Shift,
            "|" | "&" | "<<" | ">>" => Level::BitOr,
            "%" | "div" | "mod" => Level::Product,
            "^" => Level::BitXor,
            "||" | "->" | "->>" => Level::Concatenation,
            "against" => Level::Postfix,
            _ => self.pattern_level(),
        }
    }
}

macro_rules! as_the_engine {
    ($($question:ident)*) => { $(fn $question(&self) -> bool { self.engine().$question() })* };
}

impl Dialect for Grammar {
    as_the_engine! {
        supports_limit_comma supports_filter_during_aggregation supports_in_empty_list supports_is_operator
        supports_parens_around_table_factor supports_over_keyword_as_column_alias supports_comma_join_constraint
        supports_aggregate_order_by_with_empty_args supports_string_literal_column_names
    }

    fn dialect(&self) -> TypeId {
        self.engine().dialect()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        self.engine().is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        self.engine().is_identifier_part(character)
    }

    fn is_column_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        self.engine().is_column_alias(keyword, parser)
    }

    fn is_table_factor(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        self.engine().is_table_factor(keyword, parser)
    }

    fn supports_string_literal_table_alias(&self, explicit: bool) -> bool {
        self.engine().supports_string_literal_table_alias(explicit)
    }

    fn supports_left_associative_joins_without_parens(&self) -> bool {
        !self.nests_joins
    }

    fn between_low_bound_precedence(&self) -> u8 {
        Level::And as u8
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        let level = match precedence {
            Precedence::Or => Level::Or,
            Precedence::Xor => Level::Xor,
            Precedence::And => Level::And,
            Precedence::UnaryNot => Level::Not,
            Precedence::Is | Precedence::Eq => Level::Equality,
            Precedence::Like | Precedence::Between => self.pattern_level(),
            Precedence::PlusMinus => Level::Sum,
            Precedence::MulDivModOp => Level::Product,
            _ => Level::Postfix,
        };
        level as u8
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let level = match &parser.peek_token_ref().token {
            Token::CustomBinaryOperator(operator) => self.level_of(operator),
            Token::Lt | Token::LtEq | Token::Gt | Token::GtEq if !self.is_mysql => Level::Predicate,
            Token::Word(word) if word.keyword == Keyword::COLLATE => Level::Postfix,
            token if *token == PREFIX_OPERATOR => return Some(Ok(self.prec_unknown())),
            _ => return None,
        };
        Some(Ok(level as u8))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        match &parser.peek_token_ref().token {
            token if *token == PREFIX_OPERATOR => {
                let prefix = Ident::with_span(parser.next_token().span, "");
                Some(
                    parser
                        .parse_subexpr(Level::Prefix as u8)
                        .map(|value| Expr::Prefixed { prefix, value: value.into() }),
                )
            }
            // sqlparser would first try to read each of these as the name of a type.
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => {
                Some(parser.parse_value().map(Expr::Value))
            }
            Token::Word(word)
                if word.keyword == Keyword::NoKeyword && parser.peek_nth_token_ref(1).token != Token::LParen =>
            {
                Some(parser.parse_identifier().map(Expr::Identifier))
            }
            _ => None,
        }
    }
}
