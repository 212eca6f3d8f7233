# The official MCP clients' tests, and the benchmarks of the command and the MCP server.

LINTS += lint-mcp-clients
SUITES += test-mcp-clients
BENCHES += bench-cli bench-mcp
SHORT_BENCHES += bench-cli-short bench-mcp-short
REQUIREMENTS += cli/tests/mcp/requirements.txt
PYTHON_SOURCES += benches/cli benches/mcp

# dbhub needs Node 22 or later.
NODE_22 := $(TOOLS)/node22/bin/node
CLI_NPM_INSTALL = npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts --prefix $(@D) && touch $@

.PHONY: lint-mcp-clients test-mcp-clients bench-cli bench-cli-short bench-mcp bench-mcp-short

lint-mcp-clients: node_modules/.ready
	node_modules/.bin/oxfmt --config bindings-node/.oxfmtrc.json --check cli/tests/mcp/client.test.js
	node_modules/.bin/oxlint --deny-warnings cli/tests/mcp/client.test.js

test-mcp-clients: $(VENV_READY) cli/tests/mcp/node_modules
	$(PYTHON) -m pytest --quiet -p no:cacheprovider cli/tests/mcp/test_client.py
	node --test cli/tests/mcp/client.test.js

bench-cli-short bench-mcp-short: ROUNDS := --rounds 10

bench-cli bench-cli-short:
	python3 benches/cli/startup.py $(PROFILE_DIR)/sandal-db --url "$$SANDAL_TEST_POSTGRES_URL" $(ROUNDS)

bench-mcp bench-mcp-short: $(NODE_22) benches/mcp/node_modules
	python3 benches/mcp/compare.py $(PROFILE_DIR)/sandal-db --fixture $(PROFILE_DIR)/sandal-fixture --node $(NODE_22) $(ROUNDS)

cli/tests/mcp/node_modules: cli/tests/mcp/package.json
	$(CLI_NPM_INSTALL)

benches/mcp/node_modules: benches/mcp/package.json $(NODE_22)
	export PATH="$(dir $(NODE_22)):$$PATH"; $(CLI_NPM_INSTALL)

$(NODE_22):
	$$(command -v micromamba || command -v mamba || echo conda) create -qy -p $(TOOLS)/node22 --override-channels -c conda-forge nodejs=22
