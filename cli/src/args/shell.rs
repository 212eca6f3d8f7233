//! The arguments of the shell, and of the commands that share its settings.

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser as NonEmpty};
use clap::{Args, ValueHint, value_parser};

use super::database::{Target, not_an_option};
use super::writes::Consent;
use crate::model::Provider;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Model options")]
pub struct ModelFlags {
    /// google, openai or anthropic [default: the stored one, then whichever has a key]
    #[arg(short, long, value_name = "NAME")]
    pub provider: Option<Provider>,
    /// The model [default: the stored one, then the provider's]
    #[arg(short, long, value_name = "NAME")]
    pub model: Option<String>,
    /// The provider's API key [default: the environment, then the stored one]
    #[arg(short, long)]
    pub key: Option<String>,
    /// Another server for the model: an OpenAI-compatible one, unless --provider says otherwise
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// Give up when the model sends nothing for this long [default: 120]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..))]
    pub model_timeout: Option<u64>,
    /// Keep the values of rows from the model: results and statistics are only shown
    #[arg(long)]
    pub no_rows: bool,
    /// Render answers as Markdown (the default)
    #[arg(long, overrides_with = "no_markdown")]
    pub markdown: bool,
    /// Print answers as the model wrote them
    #[arg(long)]
    pub no_markdown: bool,
}

impl ModelFlags {
    /// The flags that still hold after a change of provider. A key must not follow to another one.
    pub fn shared(&self) -> Self {
        Self { provider: None, model: None, key: None, base_url: None, ..self.clone() }
    }
}

#[derive(Args)]
pub struct CatalogFlags {
    /// List the models of one provider, or of all
    #[arg(long, value_name = "PROVIDER")]
    pub models: Option<Option<Provider>>,
    /// Choose the default model from a list
    #[arg(long)]
    pub select_model: bool,
}

impl CatalogFlags {
    pub fn any(&self) -> bool {
        self.models.is_some() || self.select_model
    }
}

#[derive(Args)]
pub struct ShellArgs {
    #[command(flatten)]
    pub target: Target,
    /// Run a model's reads without asking
    #[arg(long)]
    pub auto_read: bool,
    #[command(flatten)]
    pub model: ModelFlags,
    #[command(flatten)]
    pub catalog: CatalogFlags,
}

#[derive(Args)]
pub struct AskArgs {
    /// A connection URL, a SQLite file, or env:NAME
    #[arg(value_hint = ValueHint::FilePath)]
    pub url: String,
    /// The question, in plain language
    #[arg(required = true)]
    pub question: Vec<String>,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub model: ModelFlags,
}

#[derive(Args)]
pub struct MdArgs {
    /// A file, or the Markdown itself [default: standard input]
    #[arg(value_name = "FILE_OR_TEXT", allow_hyphen_values = true, value_parser = not_an_option)]
    pub source: Option<String>,
    /// Wrap at this many columns [default: the terminal's width, at most 100]
    #[arg(short, long, value_name = "COLUMNS", value_parser = value_parser!(u16).range(10..))]
    pub width: Option<u16>,
}

#[derive(Args)]
pub struct ConfigArgs {
    /// Show the settings, with secrets masked (the default)
    #[arg(long)]
    pub show: bool,
    /// Print where the settings are stored
    #[arg(long)]
    pub path: bool,
    /// List the saved connections
    #[arg(long)]
    pub connections: bool,
    #[command(flatten)]
    pub changes: Changes,
    #[command(flatten)]
    pub catalog: CatalogFlags,
}

#[derive(Args, Default, PartialEq)]
pub struct Changes {
    /// Store the default database, with any password that the URL holds
    #[arg(long, value_name = "URL", value_parser = NonEmpty::new())]
    pub set_db: Option<String>,
    /// Store a Google Gemini key
    #[arg(long, value_name = "KEY", value_parser = NonEmpty::new())]
    pub set_gemini: Option<String>,
    /// Store an OpenAI key
    #[arg(long, value_name = "KEY", value_parser = NonEmpty::new())]
    pub set_openai: Option<String>,
    /// Store an Anthropic key
    #[arg(long, value_name = "KEY", value_parser = NonEmpty::new())]
    pub set_anthropic: Option<String>,
    /// Store a key for the provider that its shape shows, or else for the default one
    #[arg(long, value_name = "KEY", value_parser = NonEmpty::new())]
    pub set_key: Option<String>,
    /// Store the default provider: google, openai or anthropic
    #[arg(long, value_name = "NAME")]
    pub set_provider: Option<Provider>,
    /// Store the default model
    #[arg(long, value_name = "NAME", value_parser = NonEmpty::new())]
    pub set_model: Option<String>,
    /// Store whether answers are rendered as Markdown
    #[arg(long, value_name = "BOOL", value_parser = BoolishValueParser::new())]
    pub set_markdown: Option<bool>,
    /// Remove a provider's stored key, or all of them
    #[arg(long, value_name = "PROVIDER", num_args = 0..=1, default_missing_value = "all")]
    pub remove_key: Option<String>,
    /// Remove a saved connection
    #[arg(long, value_name = "NUMBER_OR_URL")]
    pub remove_connection: Option<String>,
}

impl Changes {
    pub fn any(&self) -> bool {
        *self != Self::default()
    }
}
