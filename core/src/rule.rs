//! The table of rules: each one's id, tier, message and hint.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::Tier;

macro_rules! rules {
    ($($tier:expr => { $($name:ident $id:literal $message:literal $hint:literal)* })*) => {
        /// Why a finding was made.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Rule {
            $($(#[doc = concat!("`", $id, "`")] $name,)*)*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            /// The name that JSON and the docs use.
            pub fn id(self) -> &'static str {
                match self { $($(Self::$name => $id,)*)* }
            }

            /// The tier that it puts an operation in. Access rules, policy notes and reviews have none.
            pub fn tier(self) -> Option<Tier> {
                match self { $($(Self::$name)|* => $tier,)* }
            }

            /// Its message, with `{}` for the subject.
            pub fn template(self) -> &'static str {
                match self { $($(Self::$name => $message,)*)* }
            }

            /// Its usual advice. A finding may carry a more exact one.
            pub fn hint(self) -> &'static str {
                match self { $($(Self::$name => $hint,)*)* }
            }
        }
    };
}

rules! {
    Some(Tier::Write) => {
        InsertsRows "inserts-rows" "adds rows to `{}`" "check the values; to look at data only, use a read"
        Upserts "upserts" "adds rows to `{}`, or changes those that are already there"
            "to leave existing rows alone, insert without the update clause"
        AdvancesSequence "advances-sequence" "`{}` uses up a number, which no rollback returns"
            "read the current value instead, or let the insert take the number"
        LocksRows "locks-rows" "locks the rows that it reads" "remove the locking clause, such as `FOR UPDATE`"
    }
    Some(Tier::Structural) => {
        ChangesSchema "changes-schema" "changes the schema: {}" "check the definition; to look at data only, use a read"
    }
    Some(Tier::Mutation) => {
        ChangesRows "changes-rows" "changes existing rows of `{}`" "run the dry-run count to see how many"
    }
    Some(Tier::Destructive) => {
        UnboundedMutation "unbounded-mutation" "can change every row of `{}`"
            "add a filter on the table's own columns, qualified by its name; a limit is not a filter"
        DropsObject "drops-object" "drops {}" "make sure that nothing needs it, and that a backup exists"
        Truncates "truncates" "removes every row of `{}`" "to remove only some rows, delete with a filter"
        Renames "renames" "renames or moves {}" "clients that use the old name fail at once: move them first"
        Retypes "retypes" "changes the type or definition of {}"
            "values can be lost: add a new column, copy the data, then switch to it"
        ReplacesObject "replaces-object" "replaces {}" "create it under a new name to keep what is there"
        ExpiresDocuments "expires-documents" "makes the server delete documents of `{}` from now on"
            "leave out the expiry or size cap, unless documents are meant to disappear"
    }
    Some(Tier::Wipe) => {
        DropsDatabase "drops-database" "destroys {}, with all that is in it" "drop the one object that you mean"
        DropsSeveral "drops-several" "destroys several objects at once: {}" "drop or truncate one at a time"
        Cascades "cascades" "destroys {} and whatever depends on it"
            "leave out `CASCADE`, and deal with each dependent object by name"
    }
    Some(Tier::Admin) => {
        Accounts "accounts" "manages accounts, ownership or privileges: `{}`" "leave this to a database administrator"
        ServerSettings "server-settings" "controls the server or its settings: `{}`"
            "leave this to a database administrator"
        Maintenance "maintenance" "runs maintenance: `{}`" "leave this to a database administrator"
        LocksTables "locks-tables" "locks tables: `{}`" "each statement takes the locks that it needs: leave this out"
        KillsSession "kills-session" "interrupts other sessions: `{}`" "leave this to a database administrator"
        Replication "replication" "changes replication or sharding: `{}`" "leave this to a database administrator"
        Extension "extension" "manages extensions: `{}`" "leave this to a database administrator"
        StoredCode "stored-code" "manages code that the server runs later: `{}`" "put this in a reviewed migration"
        RowSecurity "row-security" "changes row-level security: `{}`" "put this in a reviewed migration"
        SetsSequence "sets-sequence" "moves a sequence, which can repeat keys: `{}`" "put this in a reviewed migration"
        WritesCatalog "writes-catalog" "writes to the system catalog `{}`" "use the statement made for that change"
    }
    Some(Tier::Forbidden) => {
        SeveralStatements "several-statements" "holds more than one statement" "send one statement at a time"
        TransactionControl "transaction-control" "controls the transaction: `{}`"
            "send the statement alone: it gets a transaction of its own"
        SessionControl "session-control" "changes the state of the session: `{}`"
            "send one self-contained query, with qualified names"
        OpaqueCode "opaque-code" "runs code that the guard cannot see: `{}`" "write the work as one plain statement"
        Copy "copy" "moves data in bulk: `{}`" "use `SELECT` to read and `INSERT` to write"
        FileAccess "file-access" "reaches the server's files: `{}`" "work with tables only, and return the rows"
        LargeObject "large-object" "reaches large objects: `{}`" "work with ordinary columns"
        RemoteAccess "remote-access" "reaches another server or database: `{}`" "query the connected database only"
        RunsText "runs-text" "`{}` runs a query, or reads a table, that is given as text" "write the query itself"
        ServerJavascript "server-javascript" "runs JavaScript on the server: `{}`"
            "use query operators, `$expr` or an aggregation pipeline"
        ShellCode "shell-code" "needs JavaScript to be run: `{}`"
            "send one call with literal arguments, such as `db.users.find({age: 30})`"
        Sleeps "sleeps" "`{}` waits, and holds the connection" "remove the call"
        AdvisoryLock "advisory-lock" "`{}` takes or releases a lock that outlives the query" "remove the call"
        ExecutableComment "executable-comment" "holds a comment that the server runs"
            "remove the `/*!` comment, or write its content as plain SQL"
        LimitHint "limit-hint" "the hint `{}` overrides the guard's limits" "remove the hint"
        ChangeStream "change-stream" "`{}` waits for changes without end" "query the current documents instead"
        UnknownStatement "unknown-statement" "`{}` is not a statement or command that the guard knows"
            "use a plain query, insert, update, delete or schema change"
        UnknownSyntax "unknown-syntax" "uses syntax that the guard does not know: {}" "write it in plainer form"
        UnknownStage "unknown-stage" "`{}` is not a pipeline stage that the guard knows"
            "check the spelling, and use stages such as `$match`, `$group` and `$project`"
        UnknownFunction "unknown-function" "`{}` is not on the list of harmless functions and operators"
            "use one of this engine's built-ins, or have the operator add it to `access.functions`"
        InternalFunction "internal-function" "`{}` is one of the server's internal functions" "remove the call"
    }
    Some(Tier::Invalid) => {
        EmptyQuery "empty-query" "the query is empty" "send one statement"
        QueryTooLong "query-too-long" "the query is longer than {} bytes"
            "send less at a time, or have the operator raise `limits.max_query_bytes`"
        NestedTooDeeply "nested-too-deeply" "the query is nested more than {} levels deep"
            "flatten it: use lists in place of long chains, and fewer nested brackets"
        NulByte "nul-byte" "the query holds a NUL byte" "remove it, and save the text as UTF-8"
        SyntaxError "syntax-error" "{}" "correct the syntax, and send only the query"
        BadParameter "bad-parameter" "{}" "put each placeholder where a whole value would stand"
        DuplicateKey "duplicate-key" "the key `{}` stands twice in one document"
            "keep one, or join the conditions with `$and`"
        UnknownTable "unknown-table" "there is no table `{}`" "check the name against the schema"
        UnknownColumn "unknown-column" "there is no column `{}`" "check the name against the schema"
        AmbiguousColumn "ambiguous-column" "`{}` could be a column of several tables" "qualify it with its table's name"
        UnknownLabel "unknown-label" "the value is not a label of the enum in `{}`" "use one of its labels"
        InternalError "internal-error" "the guard failed on this query" "write it in plainer form, and report the fault"
    }
    None => {
        DeniedSchema "denied-schema" "the policy does not open the schema `{}`" "use the schemas that it lists"
        DeniedTable "denied-table" "the policy does not open `{}`" "use another table"
        DeniedColumn "denied-column" "the policy denies `{}`"
            "leave it out everywhere; if you mean another table's column, qualify it with that table's name"
        ExposesColumn "exposes-column" "takes in whole rows, which include the denied `{}`"
            "name each column that you need, in place of `*`, a whole row, a column alias list or a natural join"
        ClosedCatalog "closed-catalog" "`{}` holds credentials, or tells of data that the policy closes"
            "use a catalog without secrets, or have the operator name this one in `access.tables`"
        ReadOnlyTable "read-only-table" "the policy does not let `{}` be written" "read it only, or write another table"
        MaskedUse "masked-use" "uses the masked `{}` in a way that could reveal it"
            "a masked column can be returned, counted, grouped, tested for NULL, and joined to one with the same mask"
        NoTenantRule "no-tenant-rule" "{}" "have the operator add it to `tenancy.shared` or `tenancy.tables`"
        OtherTenant "other-tenant" "could reach another tenant's rows: {}" "leave the tenant out: it is filled in"
        ColumnsLeftOut "columns-left-out" "the result leaves out what the policy denies in `{}`"
            "nothing needs to change; name the columns that you need to be sure of their order"
        MultipliedAggregate "multiplied-aggregate" "{}"
            "aggregate each table in a subquery of its own before the join, or count distinct keys"
        NotInNull "not-in-null" "`NOT IN` selects no rows at all if `{}` is NULL in even one row"
            "write `NOT EXISTS`, or add `IS NOT NULL` to the subquery"
        KeywordAsTable "keyword-as-table" "`FROM {}` gives the name of the login, and reads no table"
            "to read a table of that name, write it in double quotes, with its capitals"
        ReadOnlyMode "read-only-mode" "the policy is read-only, and this operation's tier is `{}`"
            "send a read, or have the operator set `mode` to `read-write`"
        BlockedTier "blocked-tier" "the policy blocks the tier `{}`" "ask the operator to do this"
        NeedsApproval "needs-approval" "the policy asks a person before a {}" "have a person approve it"
        Uncounted "uncounted" "the rows that it changes have not been counted"
            "count them with the dry run, or have a person approve it"
        AboveThreshold "above-threshold" "changes {}" "narrow the filter, or have a person approve that many"
        SelectsEveryRow "selects-every-row" "the filter selects all {} rows of the table"
            "narrow the filter, or type the phrase"
        TableLock "table-lock" "{}" "it queues behind running queries, and others queue behind it: keep `lock_timeout` short"
        IndexNotConcurrent "index-not-concurrent" "{}" "add `CONCURRENTLY`, and run it outside a transaction"
        ConstraintValidates "constraint-validates" "checks every row of `{}` while it holds the lock"
            "add the constraint `NOT VALID`, then validate it, which blocks neither reads nor writes"
        UniqueUnderLock "unique-under-lock" "builds an index on `{}` while it blocks reads and writes"
            "build a unique index concurrently, then add the constraint with `USING INDEX`"
        SetNotNull "set-not-null" "scans all of `{}` while it blocks reads and writes"
            "validate a check constraint first, so that the scan is skipped"
        RewritesTable "rewrites-table" "can rewrite all of `{}` while it holds the lock"
            "add a new column or table, fill it in batches, then switch to it"
        VolatileDefault "volatile-default" "computes a value for each row, which rewrites all of `{}` under the lock"
            "add the column bare, set the default for new rows, then fill old rows in batches"
        RequiredColumn "required-column" "adds the required column `{}` with no default, which fails if any row exists"
            "give it a constant default, or add it as nullable and fill it first"
        BreaksClients "breaks-clients" "queries that use the name `{}` fail from this moment"
            "add the new name beside the old, move the clients, then drop the old"
        WouldFail "would-fail" "{}" "the server refuses it: take the way that the finding names"
        NeedsNoTransaction "needs-no-transaction" "{}" "move it to a migration that runs outside a transaction"
        TransactionMisuse "transaction-misuse" "{}" "pair each `BEGIN` with one `COMMIT`"
        LockHeld "lock-held" "{}" "commit first, and do the slow work in a transaction of its own"
        NoLockTimeout "no-lock-timeout" "waits for its lock without a limit, and other queries wait behind it"
            "set a short timeout first, and run the migration again if it expires"
        EveryRow "every-row" "{}" "work in batches, and commit each one"
        RebuildsTable "rebuilds-table" "writes all of `{}` anew while it blocks reads and writes"
            "use a concurrent form where there is one, or a tool such as pg_repack"
        ScansTable "scans-table" "checks every row of `{}` while it blocks traffic to it"
            "give the table a check that says the same: add it `NOT VALID`, then validate it"
        Relabels "relabels" "{}" "nothing needs to change, but clients may have to prepare their statements again"
        DetachNotConcurrent "detach-not-concurrent" "blocks reads and writes of `{}` while it waits and detaches"
            "from PostgreSQL 14 on, add `CONCURRENTLY` and run it outside a transaction"
        AllowsNull "allows-null" "`{}` can be NULL from this moment" "make sure that each client can read a NULL there"
        JsonColumn "json-column" "`json` has no equality, so `SELECT DISTINCT *` of `{}` fails from this moment" "use `jsonb`"
        LongName "long-name" "the name `{}` is cut to 63 bytes" "shorten it, so that it cannot collide with another"
        UnindexedKey "unindexed-key" "no index serves the foreign key on `{}`, so deleting a parent row scans the table"
            "index the key's columns"
        NarrowKey "narrow-key" "{}" "make it a `bigint` now, since widening it later rewrites the table"
        RepeatedAlter "repeated-alter" "{}" "put the actions in one `ALTER TABLE`, which goes through the rows once"
        InvalidIndex "invalid-index" "{}" "run `DROP INDEX CONCURRENTLY IF EXISTS` before the build instead"
        LosesGuarantee "loses-guarantee" "{}" "make sure that nothing counts on it, or put it back in the same file"
        OnlineChange "online-change" "{}" "state the `ALGORITHM` and `LOCK`, so that the server refuses anything worse"
        BlocksWrites "blocks-writes" "{}" "run it at a quiet time, or with a tool such as gh-ost"
        CopiesTable "copies-table" "{}" "add a new column and fill it in batches, or use a tool such as gh-ost"
    }
}

impl Rule {
    /// Whether it is about DDL or administration.
    pub(crate) fn changes_more_than_rows(self) -> bool {
        matches!(self.tier(), Some(Tier::Structural | Tier::Destructive | Tier::Wipe | Tier::Admin))
            && !matches!(self, Self::UnboundedMutation | Self::WritesCatalog)
    }

    /// Whether it warns of an answer that is partial or may mislead, without bearing on the decision.
    pub fn is_warning(self) -> bool {
        matches!(self, Self::ColumnsLeftOut | Self::MultipliedAggregate | Self::NotInNull | Self::KeywordAsTable)
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = String::deserialize(deserializer)?;
        Self::ALL.iter().copied().find(|rule| rule.id() == id).ok_or_else(|| D::Error::custom("unknown rule"))
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id())
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.id())
    }
}
