//! Every flag, config option and dot command of the Node `sandal-db`, with the test that shows it at work here.

use crate::support::Home;
use crate::support::shop::sqlite;
use crate::{ask, config, markdown, session, shell};

/// Naming a test here does not compile unless it exists.
macro_rules! covered {
    ($($file:ident :: $test:ident => [$($item:literal),*],)*) => {
        [$((&[$($item),*] as &[&str], include_str!(concat!(stringify!($file), ".rs")), $file::$test as fn())),*]
    };
}

#[test]
fn each_item_is_in_the_help_and_in_its_test() {
    let table = covered! {
        session::settings_come_from_flags_then_the_environment_then_dotenv_then_the_config => ["DATABASE_URL"],
        session::provider_model_and_key_change_live => ["-p", "-m", "-k", ".model", ".provider", ".key"],
        session::memory_resolves_follow_ups_and_survives_a_change_of_database => [".connect", ".switch"],
        session::the_files_of_the_node_tool_open_whole => [".chats", ".chat", ".history"],
        session::chats_can_be_started_reopened_and_cleared => [".new", ".clear-chat"],
        shell::wipes_and_admin_tasks_are_blocked_until_unlocked => ["--strict", "--no-strict", "--allow-full-wipe"],
        shell::the_threshold_marks_a_write_and_asks_for_the_phrase_when_it_takes_every_row => ["--threshold"],
        shell::the_dot_commands_describe_the_database =>
            [".tables", ".collections", ".schema", ".refresh", ".md", ".clear", ".help"],
        shell::every_way_out_closes_the_shell => ["exit", "quit", ".exit", ".quit"],
        ask::markdown_is_rendered_unless_a_flag_or_the_config_says_not_to => ["--markdown", "--no-markdown"],
        config::each_setter_stores_its_key => [
            "--set-db", "--set-gemini", "--set-openai", "--set-anthropic", "--set-key", "--set-provider", "--set-model",
            "--set-markdown"
        ],
        config::shows_everything_but_secrets => ["--show", "--path", "--connections"],
        config::removes_keys_and_connections => ["--remove-key", "--remove-connection"],
        config::lists_and_selects_models => ["--models", "--select-model"],
        markdown::renders_a_file_text_or_a_pipe => ["md", "markdown", "-w", "--width"],
        session::long_flags_version_and_help_work => ["--provider", "--model", "--key", "-V", "--version", "-h", "--help"],
    };
    let (home, database) = (Home::new(), sqlite());
    let mut help = home.pipe(&[database.url()], ".help").out;
    help.extend([&["--help"][..], &["config", "--help"], &["md", "--help"]].map(|args| home.run(args).out));
    for (items, source, _) in table {
        for item in items {
            assert!(help.contains(item), "`{item}` is not in the help");
            assert!(source.contains(item), "`{item}` is not in its test");
        }
    }
}
