//! `sandal-db ask`: one question, for scripts. It stores nothing.

use sandal_adapters::{Guard, Mode, Policy};

use crate::args::{AskArgs, Shared};
use crate::environment::Environment;
use crate::failure::{Exit, Result};
use crate::model::Assistant;
use crate::operation::{Operation, Runner};
use crate::shell::intent::Reader;
use crate::shell::pipeline::Pipeline;
use crate::shell::view::View;
use crate::store::config::Config;
use crate::target;

pub fn run(args: &AskArgs, shared: &Shared) -> Result<Exit> {
    let assistant = Assistant::new(&args.model, &Environment::load()?, &Config::load()?)?;
    let (url, question, json) = (target::expand(&args.url)?, args.question.join(" "), shared.wants_json());
    assistant.secrets.learn_from(&url);
    target::using(&url, shared.policy(Mode::ReadOnly)?, target::options(shared, "ask")?, |database, waiter| {
        let schema = waiter.on("Reading the schema", database.schema())??;
        let runner = Runner::new(database, waiter, &args.consent, shared);
        let pipeline = Pipeline {
            assistant: &assistant,
            runner,
            schema: &schema,
            memory: &[],
            view: View::default(),
            unmasked: shared.unmasked,
            json,
        };
        let guard = Guard::new(database.dialect(), Policy::default());
        let typed =
            Reader { guard: &guard, schema: &schema, has_model: assistant.model.is_ready() }.is_typed(&question);
        Ok(if typed { pipeline.typed(Operation::of(&question))? } else { pipeline.question(&question)? }.exit)
    })
}
