# The Rust benchmarks, and the scaling checks.

BENCHES += bench-rust bench-scaling bench-catalog bench-review
SHORT_BENCHES += bench-check-short
PYTHON_SOURCES += benches/scaling.py benches/catalog.py

.PHONY: bench-rust bench-scaling bench-catalog bench-review bench-check-short

bench-rust:
	cargo bench --locked --workspace --bench '*'

bench-scaling:
	python3 benches/scaling.py $(PROFILE_DIR)/sandal-db

bench-catalog: $(VENV_READY)
	$(PYTHON) benches/catalog.py $(PROFILE_DIR)/sandal-db

bench-review: $(VENV_READY) $(TOOLS)/squawk
	$(PYTHON) benches/review.py $(PROFILE_DIR)/sandal-db $(TOOLS)/squawk/bin/squawk

$(TOOLS)/squawk:
	python3 -m venv $@ && $@/bin/pip install --quiet --disable-pip-version-check 'squawk-cli==2.70.*' || { rm -rf $@; exit 1; }

bench-check-short:
	CORPORA= cargo test --locked --workspace --bench check
