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
