//! The keywords that a SQLite or MySQL query can hold.

use sqlparser::keywords::Keyword;

/// A word in capitals, or nothing if it is longer than any that matters.
pub(super) fn upper<'b>(word: &str, buffer: &'b mut [u8; 20]) -> &'b [u8] {
    let Some(upper) = buffer.get_mut(..word.len()) else { return &[] };
    upper.iter_mut().zip(word.bytes()).for_each(|(to, from)| *to = from.to_ascii_uppercase());
    upper
}

pub(super) fn keyword(word: &str) -> Keyword {
    macro_rules! keywords {
        ($($name:ident)*) => {{
            $(const $name: &[u8] = stringify!($name).as_bytes();)*
            match upper(word, &mut [0; 20]) {
                $($name => Keyword::$name,)*
                _ => Keyword::NoKeyword,
            }
        }};
    }
    keywords! {
        SELECT DISTINCT ALL FROM WHERE GROUP BY HAVING ORDER ASC DESC NULLS FIRST LAST LIMIT OFFSET FETCH NEXT ONLY TIES
        UNION INTERSECT EXCEPT WITH RECURSIVE AS VALUES ROW ROWS RANGE GROUPS UNBOUNDED PRECEDING FOLLOWING CURRENT OVER
        PARTITION WINDOW FILTER WITHIN JOIN INNER LEFT RIGHT FULL OUTER CROSS NATURAL ON USING LATERAL AND OR XOR NOT IS
        NULL TRUE FALSE UNKNOWN IN BETWEEN LIKE ESCAPE EXISTS ANY SOME CASE WHEN THEN ELSE END SEPARATOR
    }
}

/// Whether the engine never takes this keyword for a name. sqlparser takes nearly any.
pub(super) fn is_reserved(keyword: Keyword, is_mysql: bool) -> bool {
    use Keyword as K;
    match keyword {
        K::SELECT
        | K::DISTINCT
        | K::ALL
        | K::FROM
        | K::WHERE
        | K::GROUP
        | K::HAVING
        | K::ORDER
        | K::LIMIT
        | K::UNION
        | K::INTERSECT
        | K::EXCEPT
        | K::AS
        | K::JOIN
        | K::ON
        | K::USING
        | K::AND
        | K::OR
        | K::NOT
        | K::IS
        | K::NULL
        | K::IN
        | K::BETWEEN
        | K::EXISTS
        | K::CASE
        | K::WHEN
        | K::THEN
        | K::ELSE => true,
        K::LIKE | K::BY | K::ASC | K::DESC | K::WITH | K::INNER | K::OUTER | K::CROSS | K::NATURAL => is_mysql,
        _ => false,
    }
}
