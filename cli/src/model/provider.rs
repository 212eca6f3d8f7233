//! The model providers, and the one table of their models.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Provider {
    #[default]
    Google,
    OpenAi,
    Anthropic,
}

pub struct Facts {
    pub name: &'static str,
    pub title: &'static str,
    pub default_model: &'static str,
    pub key_variables: &'static [&'static str],
    pub base_url_variable: &'static str,
    pub base_url: &'static str,
}

impl Provider {
    pub const ALL: [Self; 3] = [Self::Google, Self::OpenAi, Self::Anthropic];

    pub const fn facts(self) -> Facts {
        match self {
            Self::Google => Facts {
                name: "google",
                title: "Google Gemini",
                default_model: "gemini-3.8-flash",
                key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
                base_url_variable: "GOOGLE_GEMINI_BASE_URL",
                base_url: "https://generativelanguage.googleapis.com/v1beta/",
            },
            Self::OpenAi => Facts {
                name: "openai",
                title: "OpenAI",
                default_model: "gpt-6.2-sol",
                key_variables: &["OPENAI_API_KEY"],
                base_url_variable: "OPENAI_BASE_URL",
                base_url: "https://api.openai.com/v1/",
            },
            Self::Anthropic => Facts {
                name: "anthropic",
                title: "Anthropic Claude",
                default_model: "claude-sonnet-5-6",
                key_variables: &["ANTHROPIC_API_KEY"],
                base_url_variable: "ANTHROPIC_BASE_URL",
                base_url: "https://api.anthropic.com/v1/",
            },
        }
    }

    pub const fn name(self) -> &'static str {
        self.facts().name
    }

    /// Whose model this is, where its name tells.
    pub fn of_model(model: &str) -> Option<Self> {
        by_prefix(model, &[("gemini", Self::Google), ("gpt-", Self::OpenAi), ("claude", Self::Anthropic)])
    }

    /// Whose key this is, where its shape tells, so that it is not sent to another provider.
    pub fn of_key(key: &str) -> Option<Self> {
        by_prefix(key, &[("AIza", Self::Google), ("sk-ant-", Self::Anthropic), ("sk-", Self::OpenAi)])
    }
}

fn by_prefix(text: &str, prefixes: &[(&str, Provider)]) -> Option<Provider> {
    prefixes.iter().find(|(prefix, _)| text.trim().starts_with(prefix)).map(|(_, provider)| *provider)
}

impl FromStr for Provider {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.trim().to_ascii_lowercase().as_str() {
            "google" | "gemini" => Ok(Self::Google),
            "openai" => Ok(Self::OpenAi),
            "anthropic" | "claude" => Ok(Self::Anthropic),
            _ => Err(format!("unknown provider `{name}`; the providers are google, openai and anthropic")),
        }
    }
}
