//! What MongoDB says about the login.

use bson::{Bson, Document, doc};
use sandal_core::TableName;

use super::{Mongodb, or_nothing, server};
use crate::Result;
use crate::engine::{Engine, Login, Right, Rights};

/// The starts of the actions that change something.
const WRITING_ACTIONS: [&str; 8] = ["insert", "update", "remove", "create", "drop", "collMod", "rename", "anyAction"];

/// The actions with which a login can give itself any other.
const GRANTING_ACTIONS: [&str; 3] = ["grantRole", "createUser", "anyAction"];

fn nested<'a>(document: &'a Document, key: &str) -> impl Iterator<Item = &'a Document> + use<'a> {
    document.get_array(key).into_iter().flatten().filter_map(Bson::as_document)
}

async fn auth_info(engine: &Mongodb) -> Result<Document> {
    let status = engine.ask(doc! { "connectionStatus": 1, "showPrivileges": true }).await?;
    Ok(status.first().and_then(|status| status.get_document("authInfo").ok()).cloned().unwrap_or_default())
}

/// They are not known where the server lists no privileges, as when it enforces no roles.
pub(super) async fn rights(engine: &Mongodb, collections: &[TableName]) -> Result<Vec<Rights>> {
    let info = auth_info(engine).await?;
    let is_listed = nested(&info, "authenticatedUserPrivileges").next().is_some();
    Ok(collections.iter().filter(|_| is_listed).map(|it| rights_in(&info, engine.database(), &it.name)).collect())
}

fn rights_in(info: &Document, database: &str, collection: &str) -> Rights {
    let reaches = |privilege: &&Document| {
        let Ok(resource) = privilege.get_document("resource") else { return false };
        let fits = |key, name| resource.get_str(key).is_ok_and(|own| own.is_empty() || own == name);
        resource.contains_key("anyResource") || (fits("db", database) && fits("collection", collection))
    };
    let right = |action: &str| {
        let privileges = nested(info, "authenticatedUserPrivileges").filter(reaches);
        let mut actions = privileges.flat_map(|privilege| privilege.get_array("actions")).flatten();
        Right::new(false, actions.any(|own| own.as_str().is_some_and(|own| own == action || own == "anyAction")))
    };
    Rights { insert: right("insert"), update: right("update"), delete: right("remove") }
}

pub(super) async fn login(engine: &Mongodb) -> Result<Login> {
    let mut login = Login { server: server::version(engine).await?, ..Login::default() };
    let info = auth_info(engine).await?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_privilege_reaches_the_collections_that_its_resource_names() {
        let info = doc! { "authenticatedUserPrivileges": [
            { "resource": { "db": "shop", "collection": "" }, "actions": ["find", "remove"] },
            { "resource": { "db": "", "collection": "notes" }, "actions": ["insert"] },
            { "resource": { "cluster": true }, "actions": ["update"] },
        ] };
        let held = |database, collection| {
            let Rights { insert, update, delete } = rights_in(&info, database, collection);
            [insert, update, delete].map(|right| right == Right::Whole)
        };
        assert_eq!(held("shop", "users"), [false, false, true]);
        assert_eq!(held("blog", "notes"), [true, false, false]);
    }
}
