//! Language models: choosing one, prompting it, and reading what it says.

mod assistant;
mod choice;
mod client;
mod fault;
mod listing;
pub mod prompt;
mod provider;
pub mod reply;

pub use assistant::Assistant;
pub use choice::Model;
pub use provider::Provider;
