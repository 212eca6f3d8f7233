# The Rust benchmarks, and the scaling checks.

BENCHES += bench-rust bench-scaling bench-catalog
SHORT_BENCHES += bench-check-short
PYTHON_SOURCES += benches/scaling.py benches/catalog.py

.PHONY: bench-rust bench-scaling bench-catalog bench-check-short

bench-rust:
	cargo bench --locked --workspace --bench '*'

bench-scaling:
	python3 benches/scaling.py $(PROFILE_DIR)/sandal-db

bench-catalog: $(VENV_READY)
	$(PYTHON) benches/catalog.py $(PROFILE_DIR)/sandal-db

bench-check-short:
	CORPORA= cargo test --locked --workspace --bench check
