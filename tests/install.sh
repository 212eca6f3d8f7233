#!/usr/bin/env bash
# Installs Sandal in each named way, into an empty folder outside the checkout, then runs a check and a SQLite query.
#
#   tests/install.sh wheel tarball sdist pip-git npm-git pnpm-git cargo-install cargo-git
#
# SANDAL_PROFILE is the cargo profile, by default `release`. MATURIN is the path of maturin.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

export SANDAL_PROFILE=${SANDAL_PROFILE:-release}
export MATURIN_PEP517_ARGS="--profile $SANDAL_PROFILE" PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
maturin=${MATURIN:-maturin}
npm_install=(npm install --no-audit --no-fund --loglevel error)
repository=file://$root
expected='SELECT * FROM users LIMIT 100|Ada'

# Cargo would take the builds of one copy of the sources for another's. So copies get a target folder of their own,
# which starts with the checkout's compiled dependencies and never keeps our crates.
use_spare_target() {
  local folder=${SANDAL_PROFILE/dev/debug}
  export CARGO_TARGET_DIR=$root/target/install CARGO_INCREMENTAL=0
  if [ ! -d "$CARGO_TARGET_DIR/$folder" ] && [ -d "$root/target/$folder" ]; then
    mkdir -p "$CARGO_TARGET_DIR/$folder"
    cp -Rp "$root/target/$folder"/{.fingerprint,build,deps} "$CARGO_TARGET_DIR/$folder"
  fi
  rm -rf "$CARGO_TARGET_DIR/$folder"/{.fingerprint,deps}/{lib,}sandal[-_]*
}

same() { [ "$1" = "$2" ] || { echo "expected \`$2\`, but got \`$1\`" >&2; exit 1; }; }

try_command() {
  local bare=(env -i HOME="$PWD" PATH="$PATH" "$1")
  "${bare[@]}" check --json 'SELECT * FROM users' | grep -F 'SELECT * FROM users LIMIT 100' >/dev/null
  "${bare[@]}" query shop.db --json 'SELECT name FROM users' | grep -F '"Ada"' >/dev/null
}

try_python() {
  python3 -m venv venv
  venv/bin/pip install --quiet "$1"
  same "$(venv/bin/python -I -c '
from importlib.resources import files
from sandal_db import Guard, connect
assert files("sandal_db").joinpath("py.typed").is_file() and files("sandal_db").joinpath("_native.pyi").is_file()
with connect("shop.db") as db:
    print(Guard("postgres").check("SELECT * FROM users").query, db.query("SELECT name FROM users").rows[0][0], sep="|")
')" "$expected"
  try_command venv/bin/sandal-db
}

try_node() {
  echo '{}' >package.json
  "$@"
  local program='connect("shop.db").then((db) => db.query("SELECT name FROM users"))
    .then(({ rows }) => console.log(new Guard("postgres").check("SELECT * FROM users").query + "|" + rows[0][0]))'
  same "$(node --input-type module -e "import { Guard, connect } from 'sandal-db'; $program")" "$expected"
  same "$(node --input-type commonjs -e "const { Guard, connect } = require('sandal-db'); $program")" "$expected"
  test -f node_modules/sandal-db/bindings-node/dist/index.d.mts
  try_command node_modules/.bin/sandal-db
}

from-wheel() {
  "$maturin" build --quiet --locked --profile "$SANDAL_PROFILE" --manifest-path "$root/bindings-python/Cargo.toml" --out .
  try_python ./*.whl
}

from-sdist() {
  "$maturin" sdist --manifest-path "$root/bindings-python/Cargo.toml" --out .
  use_spare_target
  try_python ./*.tar.gz
}

from-pip-git() {
  use_spare_target
  try_python "git+$repository#subdirectory=bindings-python"
}

from-tarball() {
  npm pack --loglevel error "$root"
  try_node "${npm_install[@]}" ./*.tgz
}

from-npm-git() {
  use_spare_target
  try_node "${npm_install[@]}" --allow-git=root "git+$repository"
}

from-pnpm-git() {
  use_spare_target
  try_node npx --yes pnpm@12 add --allow-build="sandal-db@git+$repository" "git+$repository"
}

from-cargo-install() {
  use_spare_target
  cargo install --quiet --locked --profile "$SANDAL_PROFILE" --root . --git "$repository" sandal-cli
  try_command bin/sandal-db
}

from-cargo-git() {
  use_spare_target
  mkdir src
  cat >Cargo.toml <<EOF
[package]
name = "application"
edition = "2024"

[dependencies]
sandal-adapters = { git = "$repository", default-features = false, features = ["sqlite"] }
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }

[profile.dev]
debug = false
EOF
  cat >src/main.rs <<'EOF'
use sandal_adapters::{Dialect, Guard, Policy, connect};

#[tokio::main]
async fn main() -> sandal_adapters::Result<()> {
    let verdict = Guard::new(Dialect::Postgres, Policy::default()).check("SELECT * FROM users");
    let rows = connect("shop.db", Policy::default()).await?.query("SELECT name FROM users", &[]).await?;
    println!("{}|{}", verdict.query.unwrap(), rows.get(0).unwrap().get(0).unwrap());
    Ok(())
}
EOF
  same "$(cargo run --quiet --profile "$SANDAL_PROFILE")" "$expected"
}

for way in "$@"; do
  mkdir "$scratch/$way"
  (
    cd "$scratch/$way"
    python3 -c 'import sqlite3, sys; sqlite3.connect("shop.db").executescript(sys.argv[1])' \
      "CREATE TABLE users (name TEXT); INSERT INTO users VALUES ('Ada')"
    "from-$way"
  )
  echo "installed and ran: $way"
done
