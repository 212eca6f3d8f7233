# make fuzz             runs every target for FUZZ_SECONDS; make fuzz-postgres runs one
# An input that fails lands in fuzz/artifacts/TARGET. Once it is fixed, add it to fuzz/findings/TARGET.jsonl.

FUZZ_SECONDS ?= 600
FUZZ_TARGETS := postgres mysql sqlite mongodb mongosh catalog ledger policy url
CARGO_FUZZ := $(TOOLS)/cargo-fuzz/bin/cargo-fuzz
HAS_NIGHTLY := $(shell rustup toolchain list 2>/dev/null | grep -m1 -o '^nightly')
# A sanitizer needs nightly Rust, and doubles the build. Without one there are still coverage and every assertion.
SANITIZER ?= $(if $(HAS_NIGHTLY),address,none)
FUZZ_RUN := $(if $(filter none,$(SANITIZER)),,rustup run nightly) $(CARGO_FUZZ) run --sanitizer $(SANITIZER)
# On a stack that we have grown, the sanitizer loses track of the jumps by which PostgreSQL's parser reports an error.
ROOMY_STACK := ulimit -s 1048576 2>/dev/null || ulimit -s hard

.PHONY: fuzz fuzz-briefly
fuzz: $(addprefix fuzz-,$(FUZZ_TARGETS))

fuzz-briefly:
	$(if $(HAS_NIGHTLY),$(MAKE) fuzz FUZZ_SECONDS=5 SANITIZER=none,@echo "no nightly Rust: the tests replayed the seeds and findings")

fuzz-%: build $(CARGO_FUZZ) fuzz/Cargo.lock
	target/debug/sandal-seeds $* fuzz/corpus/$*
	$(ROOMY_STACK); $(FUZZ_RUN) --codegen-units 16 --target-dir target/fuzz $* -- -max_total_time=$(FUZZ_SECONDS) -max_len=2048 \
	  -timeout=60 -verbosity=0 -print_funcs=0 -print_final_stats=1 -dict=fuzz/dictionaries/$(or $(filter catalog ledger policy url,$*),$(if $(filter mongo%,$*),mongodb,sql)).dict

# The fuzzers test the same versions of the parsers as the workspace builds.
fuzz/Cargo.lock: Cargo.lock
	cp $< $@

$(CARGO_FUZZ):
	cargo install --locked --debug --root $(TOOLS)/cargo-fuzz cargo-fuzz --version '^0.13'
