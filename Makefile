PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-long test-cluster lint format snapshots

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("APPLE needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: install
	$(BIN)/apple demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not long"

test-long: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m long

test-cluster: install
	services=$$(.ci/services) && APPLE_TEST_SERVICES=$$services $(BIN)/pytest tests/cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

snapshots: install
	$(BIN)/python -m tests.contracts.refresh

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
