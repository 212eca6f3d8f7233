# The Rust benchmarks, and the scaling checks.

BENCHES += bench-rust bench-scaling
PYTHON_SOURCES += benches/scaling.py

.PHONY: bench-rust bench-scaling

bench-rust:
	cargo bench --locked --workspace --bench '*'

bench-scaling:
	python3 benches/scaling.py $(PROFILE_DIR)/sandal-db
