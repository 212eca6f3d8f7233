//! Writes a fuzz target's seeds into a folder, one file each, as libFuzzer wants them.

use std::error::Error;
use std::fs;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, target, folder] = arguments.as_slice() else { return Err("usage: sandal-seeds TARGET FOLDER".into()) };
    fs::create_dir_all(folder)?;
    for (index, seed) in sandal_tests::fuzz_seeds(target).iter().enumerate() {
        fs::write(format!("{folder}/seed-{index}"), seed)?;
    }
    Ok(())
}
