use crate::{Finding, Rule, guard::Stop, rules::Report, sql::tokens::*};
pub(crate) fn read(_: &Tokens<'_>, _: &mut Report<'_>) -> Result<(), Stop> {
    Err(Finding::new(Rule::UnknownStatement, "", None).into())
}
pub(crate) fn scan(_: &str, _: crate::Dialect) -> Result<(Vec<Token>, Vec<Comment>), Stop> {
    Err(Finding::new(Rule::UnknownStatement, "", None).into())
}
