use crate::{Finding, Inputs, Rule, guard::Stop, rules::Report};
pub(crate) fn read_text(query: &str, _: Inputs<'_>, _: &mut Report<'_>) -> Result<(), Stop> {
    Err(Finding::new(Rule::UnknownStatement, query, None).into())
}
pub(crate) fn read_document(_: &bson::Document, _: Inputs<'_>, _: &mut Report<'_>) -> Result<(), Stop> {
    Err(Finding::new(Rule::UnknownStatement, "", None).into())
}
pub(crate) fn number_parameters(_: &str, _: impl FnMut(&str) -> Result<usize, String>) -> Result<String, String> {
    Err("unknown statement".into())
}
pub(crate) fn resembles(_: &str) -> bool {
    false
}
pub(crate) fn redact(_: &str) -> Option<crate::source::Redacted> {
    None
}
