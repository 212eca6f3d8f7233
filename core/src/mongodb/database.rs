//! Translates the shell methods of `db`, `rs` and `sh` to commands.

use bson::{Bson, Document, doc};

use super::{
    Request,
    methods::{aggregate, command},
    shell::{Call, with_options},
};
use crate::{Rule, finding::Stop};

pub(super) fn collection_names() -> Document {
    doc! { "listCollections": 1, "nameOnly": true, "authorizedCollections": true }
}

pub(super) fn request(call: &mut Call<'_>) -> Result<Request, Stop> {
    let on_admin = |command: Document| Ok(Request { on_admin: true, ..command.into() });
    let name = call.name;
    let command = match name {
        "runCommand" | "adminCommand" => {
            let command = match call.required()? {
                Bson::String(name) => doc! { name: 1 },
                Bson::Document(command) => command,
                _ => return Err(call.misuse("takes a command document")),
            };
            return Ok(Request { on_admin: name == "adminCommand", ..command.into() });
        }
        "aggregate" => aggregate(Bson::Int32(1), call)?,
        "getCollectionNames" => collection_names(),
        "getCollectionInfos" | "listCollections" => {
            with_options(command! { "listCollections": 1, "filter": call.document()? }, call.document()?)?
        }
        "stats" | "getName" => match call.optional() {
            Some(Bson::Document(options)) => with_options(command! { "dbStats": 1 }, options)?,
            scale => command! { "dbStats": 1, "scale": scale.unwrap_or(Bson::Int32(1)) },
        },
        "version" | "serverBuildInfo" => command! { "buildInfo": 1 },
        "hello" | "isMaster" | "serverStatus" | "listCommands" | "dropDatabase" => {
            with_options(doc! { name: 1 }, call.document()?)?
        }
        "hostInfo" | "fsyncUnlock" => return on_admin(doc! { name: 1 }),
        "createCollection" => with_options(command! { "create": call.required()? }, call.document()?)?,
        "createView" => with_options(
            command! { "create": call.required()?, "viewOn": call.required()?, "pipeline": call.required()? },
            call.document()?,
        )?,
        "createUser" | "createRole" => {
            let mut fields = call.document()?;
            let account = fields
                .remove(if name == "createUser" { "user" } else { "role" })
                .ok_or_else(|| call.misuse("needs a name"))?;
            with_options(doc! { name: account }, fields)?
        }
        "updateUser" | "updateRole" => with_options(doc! { name: call.required()? }, call.document()?)?,
        "changeUserPassword" => command! { "updateUser": call.required()?, "pwd": call.required()? },
        "dropUser" | "dropRole" => doc! { name: call.required()? },
        "dropAllUsers" | "dropAllRoles" => doc! { format!("{name}FromDatabase"): 1 },
        "grantRolesToUser" | "revokeRolesFromUser" | "grantRolesToRole" | "revokeRolesFromRole" => {
            doc! { name: call.required()?, "roles": call.required()? }
        }
        "grantPrivilegesToRole" | "revokePrivilegesFromRole" => {
            doc! { name: call.required()?, "privileges": call.required()? }
        }
        "getUser" => with_options(command! { "usersInfo": call.required()? }, call.document()?)?,
        "getUsers" => with_options(command! { "usersInfo": 1 }, call.document()?)?,
        "getRole" => with_options(command! { "rolesInfo": call.required()? }, call.document()?)?,
        "getRoles" => with_options(command! { "rolesInfo": 1 }, call.document()?)?,
        "getProfilingStatus" => command! { "profile": -1 },
        "setProfilingLevel" => match (call.required()?, call.optional()) {
            (level, Some(Bson::Document(options))) => with_options(command! { "profile": level }, options)?,
            (level, Some(slow)) => command! { "profile": level, "slowms": slow },
            (level, None) => command! { "profile": level },
        },
        "killOp" => return on_admin(command! { "killOp": 1, "op": call.required()? }),
        "currentOp" if call.next_is(|all| all.as_bool().is_some()) => {
            return on_admin(command! { "currentOp": 1, "$all": call.required()? });
        }
        "currentOp" => return on_admin(with_options(command! { "currentOp": 1 }, call.document()?)?),
        "fsyncLock" => return on_admin(command! { "fsync": 1, "lock": true }),
        "shutdownServer" => return on_admin(with_options(command! { "shutdown": 1 }, call.document()?)?),
        "getSiblingDB" | "getSisterDB" | "getMongo" | "copyDatabase" | "cloneDatabase" => {
            return Err(call.refuse(Rule::RemoteAccess));
        }
        "auth" | "logout" => return Err(call.refuse(Rule::SessionControl)),
        "eval" | "loadServerScripts" => return Err(call.refuse(Rule::ServerJavascript)),
        "watch" => return Err(call.refuse(Rule::ChangeStream)),
        _ => {
            return Err(call
                .refuse(Rule::UnknownStatement)
                .hinting("call a method of a collection: `db.users.find({…})`")
                .into());
        }
    };
    Ok(command.into())
}

/// The helpers of `rs` and `sh` that are one command. The others are scripts.
pub(super) fn cluster<'a>(object: &str, calls: &mut impl Iterator<Item = Call<'a>>) -> Result<Request, Stop> {
    let (Some(mut call), None) = (calls.next(), calls.next()) else {
        return Err(super::malformed("expected one call"));
    };
    let command = match (object, call.name) {
        ("rs", "status") => command! { "replSetGetStatus": 1 },
        ("rs", "conf" | "config") => command! { "replSetGetConfig": 1 },
        ("rs", "stepDown") => command! { "replSetStepDown": call.optional().unwrap_or(Bson::Int32(60)) },
        ("rs", "freeze") => command! { "replSetFreeze": call.required()? },
        ("rs", "initiate") => command! { "replSetInitiate": call.document()? },
        ("rs", "reconfig") => with_options(command! { "replSetReconfig": call.document()? }, call.document()?)?,
        ("sh", "enableSharding") => command! { "enableSharding": call.required()? },
        ("sh", "shardCollection") => command! { "shardCollection": call.required()?, "key": call.document()? },
        _ => {
            return Err(call
                .refuse(Rule::ShellCode)
                .hinting("send the command itself with `db.adminCommand({…})`")
                .into());
        }
    };
    call.finish()?;
    Ok(Request { on_admin: true, ..command.into() })
}
