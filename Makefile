PYTHON ?= python3
BIN := .venv/bin
NPM := npm --silent --prefix server/dashboard
NODE_MODULES := server/dashboard/node_modules/.package-lock.json

.PHONY: install demo test test-long test-cluster test-dashboard dashboard lint format snapshots stored-release

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("APPLE needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: install
	$(BIN)/apple demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not long and not browser"

test-long: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m long

# By file, since the tests of Ray build on each other's nodes.
test-cluster: install
	services=$$(.ci/services) && APPLE_TEST_SERVICES=$$services \
		$(BIN)/pytest --numprocesses 2 --dist loadfile tests/cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

snapshots: install
	$(BIN)/python -m tests.contracts.refresh

stored-release: install
	$(BIN)/python -m tests.releases.store $(NAME)

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

$(NODE_MODULES): server/dashboard/package-lock.json
	$(NPM) ci

# The types, their check, and the bundle that is committed.
dashboard: install $(NODE_MODULES)
	$(BIN)/python -m apple_server.dashboard | $(NPM) run types
	$(NPM) run check
	$(NPM) run build

test-dashboard: dashboard
	$(BIN)/pytest tests/dashboard
