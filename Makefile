# make demo    installs what the build lacks, builds, and shows the guard at work
# make check   runs the quick checks, with no server
# make test    runs every check and test that a change must pass
# make bench   runs every comparison; CORPORA names a folder of DIALECT-reads.jsonl files
#
# Each part's own makefile adds its targets and files to these lists:
#   LINTS           static checks
#   SUITES          tests; they run after `build`, with the servers up
#   BENCHES         comparisons; they run with the servers up and $(PROFILE_DIR) built
#   SHORT_BENCHES   the same in seconds, on the dev build
#   REQUIREMENTS    pip requirements of the one Python environment, $(VENV)
#   PYTHON_SOURCES  what mypy checks

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := build
.NOTPARALLEL:
.DELETE_ON_ERROR:
MAKEFLAGS += --no-print-directory

TOOLS := $(CURDIR)/target/tools
VENV := $(TOOLS)/venv
VENV_READY := $(VENV)/ready
PYTHON := $(VENV)/bin/python
PROFILE_DIR ?= target/debug
WITH_SERVERS := python3 tests/servers run --

LINTS := lint-rust lint-python lint-dependencies lint-workflows
SUITES := test-rust
BENCHES :=
SHORT_BENCHES :=
REQUIREMENTS := .ci/requirements.txt
PYTHON_SOURCES := tests/servers

-include cli/cli.mk bindings-python/python.mk bindings-node/node.mk benches/benches.mk fuzz/fuzz.mk

.PHONY: build release demo check test lint suites benches short-benches bench bench-short format prerequisites
.PHONY: lint-rust lint-python lint-dependencies lint-workflows test-rust test-alone

prerequisites:
	@.ci/install build

# Always the whole workspace: picking a package changes the features, which compiles the dependencies again.
build: prerequisites
	cargo build --locked --workspace

release: prerequisites
	cargo build --locked --workspace --release

demo: build
	target/debug/sandal-db demo

check: lint-rust
	cargo test --locked --workspace --test core
	cargo test --locked --workspace --test guard verdicts::

test: build lint
	$(WITH_SERVERS) $(MAKE) suites

bench: release
	SANDAL_TEST_DURABLE=1 $(WITH_SERVERS) $(MAKE) --keep-going benches PROFILE_DIR=target/release

bench-short: build
	$(WITH_SERVERS) $(MAKE) --keep-going short-benches

lint: $(LINTS)
suites: $(SUITES)
benches: $(BENCHES)
short-benches: $(SHORT_BENCHES)

format: $(VENV_READY)
	cargo fmt --all
	$(VENV)/bin/ruff format

lint-rust: prerequisites
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

lint-python: $(VENV_READY)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	for source in $(PYTHON_SOURCES); do $(VENV)/bin/mypy --strict --cache-dir target/mypy $$source; done

lint-dependencies:
	@.ci/install tool cargo-deny $(TOOLS)
	PATH="$(TOOLS)/cargo-deny/bin:$$PATH" cargo-deny --locked check licenses sources

lint-workflows:
	@.ci/install tool actionlint $(TOOLS)
	PATH="$(TOOLS)/actionlint/bin:$$PATH" actionlint

test-rust:
	cargo test --locked --workspace --no-fail-fast

# A workspace build unifies features, which hides what an application that takes one crate or engine would get.
test-alone: prerequisites
	cargo test --locked --package sandal-core
	for engine in sqlite postgres mysql mongodb; do \
	  cargo clippy --locked --package sandal-adapters --no-default-features --features $$engine -- -D warnings; \
	done

$(VENV_READY): $(REQUIREMENTS)
	@.ci/install python
	python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --no-compile --disable-pip-version-check $(addprefix -r ,$(REQUIREMENTS))
	touch $@

# Runs the suites of an acceptance folder against the build, on servers that are already up.
# SCENARIOS lists the files of its `scenarios` folder that must pass. Some start Python with an empty environment, so a
# path file installs the package for the while.
SCENARIOS := test_true_results.py test_secrets.py test_strain.py test_access.py test_catalog.py test_writes.py \
  test_write_bounds.py test_write_cost.py test_masks.py test_tenants.py test_server.py test_review.py test_daily_use.py
.PHONY: acceptance
acceptance: build python-package $(VENV_READY)
	failed=0; for engine in postgres mysql sqlite mongodb; do \
	  url=$$(printenv "SANDAL_TEST_$$(tr a-z A-Z <<<$$engine)_URL" || true); \
	  for suite in verdicts corpora rewrites execution; do \
	    $(PYTHON) $(ACCEPTANCE)/run.py $$suite $$engine --bin $(PROFILE_DIR)/sandal-db --url "$$url" || failed=1; \
	  done; \
	done; \
	installed=$$($(PYTHON) -c 'import site; print(site.getsitepackages()[0])')/sandal_db.pth; \
	trap 'rm "$$installed"' EXIT; realpath $(PROFILE_DIR)/python > "$$installed"; \
	SANDAL_BIN=$(PROFILE_DIR)/sandal-db PYTHONDONTWRITEBYTECODE=1 \
	  $(PYTHON) -m pytest --quiet -p no:cacheprovider $(addprefix $(ACCEPTANCE)/scenarios/,$(SCENARIOS)) || failed=1; \
	exit $$failed
