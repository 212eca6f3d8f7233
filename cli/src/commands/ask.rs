//! `sandal-db ask`: one question, for scripts. It stores nothing.

use sandal_adapters::Mode;

use crate::args::{AskArgs, Shared};
use crate::environment::Environment;
use crate::failure::{Exit, Result};
use crate::model::Assistant;
use crate::operation::Runner;
use crate::shell::pipeline::{self, Pipeline};
use crate::store::config::Config;
use crate::{person, target};

pub fn run(args: &AskArgs, shared: &Shared) -> Result<Exit> {
    let assistant = Assistant::new(&args.model, &Environment::load()?, &Config::load()?)?;
    let (url, question, json) = (target::expand(&args.url)?, args.question.join(" "), shared.wants_json());
    assistant.secrets.learn_from(&url);
    target::using(&url, shared.policy(Mode::ReadOnly)?, target::options(shared, "ask")?, |database, waiter| {
        let schema = waiter.on("Reading the schema", database.schema())??;
        let may_ask = person::is_present() && !json;
        let runner = Runner { database, waiter, consent: &args.consent, may_ask, confirm_reads: false, dry_run: false };
        let pipeline = Pipeline { assistant: &assistant, runner, schema: &schema, memory: &[], json };
        let typed = pipeline::is_typed(&question, database.dialect(), &schema, assistant.model.is_ready());
        Ok(if typed { pipeline.typed(&question)? } else { pipeline.question(&question)? }.exit)
    })
}
