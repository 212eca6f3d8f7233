//! What MongoDB says about the login.

use bson::{Bson, Document, doc};

use super::{Mongodb, or_nothing, server};
use crate::Result;
use crate::engine::Login;

/// The starts of the actions that change something.
const WRITING_ACTIONS: [&str; 8] = ["insert", "update", "remove", "create", "drop", "collMod", "rename", "anyAction"];

/// The actions with which a login can give itself any other.
const GRANTING_ACTIONS: [&str; 3] = ["grantRole", "createUser", "anyAction"];

fn nested<'a>(document: &'a Document, key: &str) -> impl Iterator<Item = &'a Document> + use<'a> {
    document.get_array(key).into_iter().flatten().filter_map(Bson::as_document)
}

pub(super) async fn login(engine: &Mongodb) -> Result<Login> {
    let mut login = Login { server: server::version(engine).await?, ..Login::default() };
    let status = engine.ask(doc! { "connectionStatus": 1, "showPrivileges": true }).await?;
    let info = status.first().and_then(|status| status.get_document("authInfo").ok()).cloned().unwrap_or_default();
    login.user = nested(&info, "authenticatedUsers").find_map(|user| user.get_str("user").ok()).map(str::to_owned);
    // Only a server that enforces no roles answers this without a login.
    if login.user.is_none() && !or_nothing(engine.ask(doc! { "dbStats": 1 }).await)?.is_empty() {
        (login.superuser, login.writable) = (true, vec!["everything, since the server enforces no roles".into()]);
    }
    for privilege in nested(&info, "authenticatedUserPrivileges") {
        let resource = privilege.get_document("resource").cloned().unwrap_or_default();
        let part = |key| resource.get_str(key).ok().filter(|name| !name.is_empty()).unwrap_or("*");
        let actions: Vec<_> = privilege.get_array("actions").into_iter().flatten().filter_map(Bson::as_str).collect();
        let has = |starts: &[&str]| actions.iter().any(|action| starts.iter().any(|start| action.starts_with(start)));
        let place = format!("{}.{}", part("db"), part("collection"));
        if has(&GRANTING_ACTIONS) {
            login.superuser |= ["*", "admin"].contains(&part("db"));
            login.stronger_roles.push(format!("any role of {}", part("db")));
        }
        if has(&WRITING_ACTIONS) {
            login.writable.push(place);
        }
    }
    for names in [&mut login.writable, &mut login.stronger_roles] {
        names.sort_unstable();
        names.dedup();
    }
    Ok(login)
}
