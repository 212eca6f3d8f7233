use crate::{Finding, Rule, guard::Stop, rules::Report};
pub(crate) fn read(query: &str, _: bool, _: &mut Report<'_>) -> Result<(), Stop> {
    Err(Finding::new(Rule::UnknownStatement, query, None).into())
}
pub(crate) mod placeholders {
    pub(crate) fn replace_names(
        _: crate::Dialect,
        _: &str,
        _: impl FnMut(&str) -> Result<String, String>,
    ) -> Result<String, String> {
        Err("unknown statement".into())
    }
}
