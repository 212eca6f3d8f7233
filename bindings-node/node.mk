LINTS += lint-node
SUITES += test-node test-install
BENCHES += bench-node
SHORT_BENCHES += bench-node-short

NODE_READY := node_modules/.ready
JS_SOURCES := $(addprefix bindings-node/,build.mjs ts test examples) benches/node
INSTALL := MATURIN=$(VENV)/bin/maturin tests/install.sh

.PHONY: node-package lint-node test-node test-install install-check bench-node bench-node-short

$(NODE_READY): package.json
	npm install --ignore-scripts --no-package-lock --no-audit --no-fund
	touch $@

# The package, around the library that the workspace build made.
node-package: $(NODE_READY)
	SANDAL_LIBRARY=$(PROFILE_DIR) node bindings-node/build.mjs

lint-node: $(NODE_READY)
	node_modules/.bin/oxfmt --config bindings-node/.oxfmtrc.json --check $(JS_SOURCES)
	node_modules/.bin/oxlint --deny-warnings $(JS_SOURCES)
	node_modules/.bin/tsc --project bindings-node
	node_modules/.bin/tsc --project bindings-node/tsconfig.check.json

test-node: node-package
	PROFILE_DIR=$(PROFILE_DIR) node --test bindings-node/test/*.test.mjs

test-install: $(VENV_READY) $(NODE_READY)
	SANDAL_PROFILE=dev SANDAL_LIBRARY=$(CURDIR)/target/debug $(INSTALL) wheel tarball

# Every way to install. The git ones take the last commit. SANDAL_PROFILE=dev is several times quicker.
install-check: prerequisites $(VENV_READY) $(NODE_READY)
	$(INSTALL) wheel tarball sdist pip-git npm-git pnpm-git cargo-install cargo-git

bench-node bench-node-short: node-package
	node benches/node/compare.mjs $(PROFILE_DIR) $(if $(findstring short,$@),--short)
