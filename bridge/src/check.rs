//! The guard alone, for applications that bring their own driver.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use sandal_adapters::bson::Bson;
use sandal_adapters::{Caller, Catalog, Dialect, Ending, Guard, Inputs, Span, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Failure, Indexing, Result, files, parse, policy, to_json};

/// What a guard knows besides its policy.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Knowledge {
    catalog: Option<CatalogSource>,
    /// The tenant of a check that names none.
    tenant: Option<String>,
    unmasked: bool,
}

impl Knowledge {
    pub fn new(catalog: Option<&Catalog>, tenant: Option<String>, unmasked: bool) -> Self {
        Self { catalog: catalog.map(|catalog| CatalogSource::Json(to_json(catalog))), tenant, unmasked }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CatalogSource {
    File(PathBuf),
    Json(String),
}

impl CatalogSource {
    fn load(&self, dialect: Dialect) -> Result<Catalog> {
        match self {
            Self::Json(text) => Catalog::from_json(text, dialect).map_err(Failure::config),
            Self::File(path) => Catalog::from_json(&files::read("catalog", path)?, dialect)
                .map_err(|error| Failure::config(format!("`{}`: {error}", path.display()))),
        }
    }
}

/// One statement of a script.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ScriptStatement")]
pub(crate) struct Piece<'a> {
    /// From its first word to its last, without the semicolon.
    text: &'a str,
    /// Where the script has that text.
    span: Span,
    /// False if the script ends inside one of its strings, comments, brackets or bodies.
    complete: bool,
}

/// A guard whose spans index the host's strings.
#[derive(Clone, Debug)]
pub struct Checker {
    guard: Guard,
    catalog: Option<Arc<Catalog>>,
    caller: Caller,
    indexing: Indexing,
}

impl Checker {
    /// `policy` is `{file, layers}`: an optional path, and objects with the file's keys to lay over it. `knowledge` is
    /// `{catalog, tenant, unmasked}`, where a catalog is `{file}` or `{json}`.
    pub fn new(dialect: &str, policy: &str, knowledge: &str, indexing: Indexing) -> Result<Self> {
        let dialect = dialect.parse().map_err(Failure::config)?;
        let Knowledge { catalog, tenant, unmasked } =
            parse(knowledge).map_err(|error| Failure::config(format!("bad option: {error}")))?;
        let caller = Caller { tenant, unmasked, ..Caller::default() };
        let mut guard = Guard::new(dialect, policy::load(policy)?).for_caller(caller.clone());
        let catalog = catalog.map(|source| source.load(dialect)).transpose()?.map(Arc::new);
        if let Some(catalog) = &catalog {
            guard = guard.with_catalog(catalog);
            guard.check_rules(catalog).map_err(Failure::config)?;
        }
        guard.validate_tools().map_err(Failure::config)?;
        Ok(Self { guard, catalog, caller, indexing })
    }

    /// Its dialect.
    pub fn dialect(&self) -> Dialect {
        self.guard.dialect()
    }

    /// The whole policy as JSON, with its defaults.
    pub fn policy(&self) -> String {
        to_json(self.guard.policy())
    }

    /// The `knowledge` that makes the same guard anywhere, with the catalog itself in place of its path.
    pub fn knowledge(&self) -> String {
        to_json(&Knowledge::new(self.catalog.as_deref(), self.caller.tenant.clone(), self.caller.unmasked))
    }

    /// Checks a query as its caller wrote it.
    pub fn check(&self, query: &str, tenant: Option<String>) -> Verdict {
        self.judge(query, None, true, tenant)
    }

    /// Checks a MongoDB operation. `params` is an array in Extended JSON, and `written` is false for a document.
    pub fn check_operation(
        &self,
        operation: &str,
        params: Option<&str>,
        written: bool,
        tenant: Option<String>,
    ) -> Result<Verdict> {
        if self.dialect() != Dialect::Mongodb {
            return Err(Failure::argument("a SQL guard takes only the text of a query; parameters go to the driver"));
        }
        let params: Option<Vec<Bson>> = params.map(parse).transpose().map_err(Failure::argument)?;
        Ok(self.judge(operation, params.as_deref(), written, tenant))
    }

    /// The statements of a script, as JSON.
    pub fn split(&self, script: &str) -> String {
        // Each span is measured from the one before, or a long script would take quadratic time.
        let (mut bytes, mut units) = (0, 0);
        let mut advance = |to: usize| {
            units += script.get(bytes..to).map_or(0, |text| self.indexing.length(text));
            bytes = to;
            units
        };
        let pieces = self.guard.split(script).into_iter().filter_map(|statement| {
            let Span { start, end } = statement.span;
            let span = Span { start: advance(start), end: advance(end) };
            Some(Piece { text: script.get(start..end)?, span, complete: statement.ending != Ending::Unfinished })
        });
        to_json(&pieces.collect::<Vec<_>>())
    }

    /// The findings on a migration, as JSON.
    pub fn review(&self, script: &str, in_transaction: bool) -> String {
        to_json(&if in_transaction { self.guard.review_in_transaction(script) } else { self.guard.review(script) })
    }

    fn judge(&self, query: &str, params: Option<&[Bson]>, written: bool, tenant: Option<String>) -> Verdict {
        let inputs = Inputs { now: (self.dialect() == Dialect::Mongodb).then(SystemTime::now), params };
        let mut verdict = match tenant {
            None => self.guard.check_with(query, inputs),
            tenant => self.guard.for_caller(Caller { tenant, ..self.caller }).check_with(query, inputs),
        };
        self.indexing.apply(&mut verdict, written.then(|| query.into()).as_ref());
        verdict
    }
}
