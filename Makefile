PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# The tests wait as much as they compute.
WORKERS ?= $(shell echo $$((2 * $$(getconf _NPROCESSORS_ONLN) + 1)))

.PHONY: rehearse test test-agents test-browser test-install test-postgres lint bench soak

rehearse: $(VENV)/.installed
	$(BIN)/swarmlead rehearse

# Without cached bytecode, each worker would compile everything for itself.
test: export PYTHONDONTWRITEBYTECODE =
test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n $(WORKERS) --dist worksteal -m "not agents and not browser and not postgres"

test-agents: $(VENV)/.installed-dev
	tests/agents/install.sh
	tests/agents/run.sh -q

test-browser: $(VENV)/.installed-dev
	tests/browser/install.sh
	$(BIN)/pytest -q --installed -m browser tests/browser

test-install: $(VENV)/.installed
	tests/install.sh

test-postgres: $(VENV)/.installed-dev
	tests/hosts/install.sh
	$(BIN)/pytest -q -n 2 --installed -m postgres

bench: $(VENV)/.installed-dev
	tests/hosts/install.sh
	$(BIN)/python -m benchmarks.policies
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.ledger_append

soak: $(VENV)/.installed-dev
	$(BIN)/python -m tests.simulation 0 9999
	$(BIN)/python -m tests.chaos 200

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed
