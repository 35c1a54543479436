PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# The tests wait as much as they compute.
WORKERS ?= $(shell echo $$((2 * $$(getconf _NPROCESSORS_ONLN))))
PARALLEL := -q -n $(WORKERS) --dist worksteal
# These start real leads, deputies and keepers.
SWARM := tests/swarm tests/herdr tests/benchmarks tests/onboarding/test_manual.py \
	tests/onboarding/test_examples.py
# These start real test runners, installers and `gh`, many times over.
RUNNERS := tests/evidence/test_runners.py tests/evidence/test_selection.py \
	tests/inprocess/test_suite.py tests/inprocess/test_weakening.py tests/inprocess/test_warm.py \
	tests/inprocess/test_batches.py tests/inprocess/test_shared_files.py tests/workspace/test_dependencies.py \
	tests/inprocess/test_syncing.py tests/inprocess/test_reworking.py tests/inprocess/test_pull_request.py \
	tests/inprocess/test_gh.py

# The hosts' networks are mounts, and bubblewrap in another test fails if one vanishes as it starts.
OWN_MOUNTS = $(shell unshare --mount true 2>/dev/null && echo unshare --mount)

# Without cached bytecode, each process of a test would compile everything for itself.
export PYTHONDONTWRITEBYTECODE =

.PHONY: rehearse test test-swarm test-runners test-agents test-agents-quick test-browser test-install test-postgres lint docs bench soak

rehearse: $(VENV)/.installed
	$(BIN)/swarmlead rehearse

test: $(VENV)/.installed-dev
	$(BIN)/pytest $(PARALLEL) -m "not postgres" $(addprefix --ignore=,$(SWARM) $(RUNNERS) tests/agents tests/browser)

test-swarm: $(VENV)/.installed-dev
	$(BIN)/pytest $(PARALLEL) $(SWARM)

test-runners: $(VENV)/.installed-dev
	tests/evidence/install.sh
	$(BIN)/pytest $(PARALLEL) $(RUNNERS)

test-agents: $(VENV)/.installed-dev
	tests/agents/install.sh
	tests/agents/run.sh $(PARALLEL) tests/agents

test-agents-quick: $(VENV)/.installed-dev
	tests/agents/install.sh
	tests/agents/run.sh $(PARALLEL) --quick tests/agents

test-browser: $(VENV)/.installed-dev
	tests/browser/install.sh
	$(BIN)/pytest -q --installed -m browser tests/browser

test-install: $(VENV)/.installed
	tests/install.sh

test-postgres: $(VENV)/.installed-dev
	tests/hosts/install.sh
	$(OWN_MOUNTS) $(BIN)/pytest $(PARALLEL) -m postgres tests/hosts tests/store

bench: $(VENV)/.installed-dev
	tests/hosts/install.sh
	missed=0; for each in benchmarks benchmarks.policies benchmarks.ledger_append; do \
		$(BIN)/python -m $$each || missed=1; done; exit $$missed

soak: $(VENV)/.installed-dev
	$(BIN)/python -m tests.simulation 0 9999
	$(BIN)/python -m tests.chaos 200
	PYTEST_ADDOPTS=--soak $(MAKE) test-swarm test-postgres test-agents

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python -m tests.reference
	$(BIN)/swarmlead schema > docs/swarm.schema.json

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed
