# The tests with the official MCP clients, an OpenID provider and a browser, and the benchmarks of the command and the MCP server.

LINTS += lint-mcp-clients
SUITES += test-mcp-clients
BENCHES += bench-cli bench-export bench-mcp bench-serve
SHORT_BENCHES += bench-cli-short bench-export-short bench-mcp-short bench-serve-short
REQUIREMENTS += cli/tests/mcp/requirements.txt
PYTHON_SOURCES += benches/cli benches/mcp

CLI_SCRIPTS := $(wildcard cli/tests/mcp/*.js) server/src/page/live.js

# dbhub needs Node 22 or later.
NODE_22 := $(TOOLS)/node22/bin/node
TOOLBOX := $(TOOLS)/toolbox
CLI_NPM_INSTALL = npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts --prefix $(@D) && touch $@

.PHONY: lint-mcp-clients test-mcp-clients bench-cli bench-cli-short bench-mcp bench-mcp-short
.PHONY: bench-export bench-export-short bench-serve bench-serve-short

lint-mcp-clients: node_modules/.ready
	node_modules/.bin/oxfmt --config bindings-node/.oxfmtrc.json --check $(CLI_SCRIPTS)
	node_modules/.bin/oxlint --deny-warnings $(CLI_SCRIPTS)
	node_modules/.bin/tsc --ignoreConfig --noEmit --allowJs --checkJs --strict --target es2022 --types "" server/src/page/live.js

test-mcp-clients: $(VENV_READY) cli/tests/mcp/node_modules
	$(PYTHON) -m pytest --quiet -p no:cacheprovider cli/tests/mcp/test_client.py
	@.ci/install browser
	node --test --test-concurrency=1 cli/tests/mcp/*.test.js

bench-cli-short bench-mcp-short: ROUNDS := --rounds 10

bench-cli bench-cli-short:
	python3 benches/cli/startup.py $(PROFILE_DIR)/sandal-db --url "$$SANDAL_TEST_POSTGRES_URL" $(ROUNDS)

bench-export-short: SIZE := --rows 20000
bench-serve-short: SIZE := --seconds 2 --callers 20

bench-export bench-export-short:
	python3 benches/cli/export.py $(PROFILE_DIR)/sandal-db --fixture $(PROFILE_DIR)/sandal-fixture $(SIZE)

bench-serve bench-serve-short: $(TOOLBOX)
	python3 benches/mcp/load.py $(PROFILE_DIR)/sandal-db --fixture $(PROFILE_DIR)/sandal-fixture --toolbox $(TOOLBOX) $(SIZE)

$(TOOLBOX):
	python3 -m venv $@ && $@/bin/pip install --quiet --disable-pip-version-check toolbox-server==1.15.0 || { rm -rf $@; exit 1; }

bench-mcp bench-mcp-short: $(NODE_22) $(TOOLBOX) benches/mcp/node_modules
	python3 benches/mcp/compare.py $(PROFILE_DIR)/sandal-db --fixture $(PROFILE_DIR)/sandal-fixture --node $(NODE_22) \
	  --toolbox $(TOOLBOX) $(ROUNDS)

cli/tests/mcp/node_modules: cli/tests/mcp/package.json
	$(CLI_NPM_INSTALL)

benches/mcp/node_modules: benches/mcp/package.json $(NODE_22)
	export PATH="$(dir $(NODE_22)):$$PATH"; $(CLI_NPM_INSTALL)

$(NODE_22):
	$$(command -v micromamba || command -v mamba || echo conda) create -qy -p $(TOOLS)/node22 --override-channels -c conda-forge nodejs=22
