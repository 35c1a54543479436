PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: rehearse test test-agents lint

rehearse: $(VENV)/.installed
	$(BIN)/swarmlead rehearse

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto -m "not agents"

test-agents: $(VENV)/.installed-dev
	tests/agents/install.sh
	tests/agents/run.sh -q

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
