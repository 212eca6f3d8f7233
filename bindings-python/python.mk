REQUIREMENTS += bindings-python/requirements.txt
LINTS += lint-python-package
SUITES += test-python
BENCHES += bench-python
SHORT_BENCHES += bench-python-short

LIBRARY_SUFFIX := $(if $(filter Darwin,$(shell uname)),dylib,so)
STAGED := $(CURDIR)/$(PROFILE_DIR)/python
WITH_PACKAGE := PYTHONPATH=$(STAGED) PROFILE_DIR=$(PROFILE_DIR)

.PHONY: python-package lint-python-package test-python bench-python bench-python-short

# The package as a wheel would lay it out, around the library that the workspace build made.
python-package:
	rm -rf $(STAGED)
	cp -R bindings-python/python $(STAGED)
	cp $(PROFILE_DIR)/libsandal_python.$(LIBRARY_SUFFIX) $(STAGED)/sandal_db/_native.abi3.so

lint-python-package: $(VENV_READY)
	$(VENV)/bin/mypy --strict --cache-dir target/mypy bindings-python/python/sandal_db bindings-python/examples benches/python

test-python: python-package $(VENV_READY)
	cd $(STAGED) && $(PYTHON) -m mypy.stubtest sandal_db._native
	$(WITH_PACKAGE) $(VENV)/bin/pytest --quiet bindings-python

bench-python bench-python-short: python-package $(VENV_READY)
	$(WITH_PACKAGE) $(PYTHON) benches/python/compare.py $(PROFILE_DIR) $(if $(findstring short,$@),--short)
