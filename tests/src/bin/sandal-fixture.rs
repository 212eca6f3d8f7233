//! Lends a fresh shop to a test in another language: prints its URL, and drops it when standard input ends.

use std::process::ExitCode;

use sandal_tests::{Database, Engine};

fn main() -> std::io::Result<ExitCode> {
    let name = std::env::args().nth(1).unwrap_or_default();
    let Some(engine) = Engine::ALL.into_iter().find(|engine| engine.name() == name) else {
        eprintln!("usage: sandal-fixture {}", Engine::ALL.map(Engine::name).join("|"));
        return Ok(ExitCode::from(2));
    };
    let shop = Database::shop(engine);
    println!("{}", shop.url());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(ExitCode::SUCCESS)
}
