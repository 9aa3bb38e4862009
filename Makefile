# Each target sets up .venv with what it needs, at the versions in requirements.txt.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
FLOORS ?= $(VENV)/floors

.PHONY: run test test-docs test-floors lint reproduce bench gpu-check

run: $(VENV)/has-base
	$(BIN)/pinnsweep experiment=depth_width

# Work stealing leaves each process long runs of neighbouring tests, which share their fixtures.
test: $(VENV)/has-dev
	$(BIN)/pytest -n auto --dist worksteal -m "not docs"

# The snippets of README.md and docs/, run from a wheel installed outside the checkout.
test-docs: $(VENV)/has-dev
	$(BIN)/pytest -n auto -m docs tests/test_docs.py

# The tests, with every dependency at its lower bound in pyproject.toml. Needs Python 3.11.
# FLOORS may name an environment that exists, and TESTS other arguments for pytest.
TESTS ?= -n auto
test-floors: $(FLOORS)/has-floors
	$(FLOORS)/bin/python -m pytest -m "not docs" $(TESTS)

$(FLOORS)/has-floors: pyproject.toml
	test -x $(FLOORS)/bin/python || $(PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/python tests/floors.py > $(FLOORS)/floors.txt
	$(FLOORS)/bin/python -m pip install --quiet -c $(FLOORS)/floors.txt -e '.[dev]'
	touch $@

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The depth-and-width table at 60 seeds, held against the experiment's `expect:` block.
reproduce: $(VENV)/has-base
	$(BIN)/pinnsweep experiment=depth_width 'seed=range(60)' name=depth_width_60
	$(BIN)/pinnsweep check depth_width_60

bench: $(VENV)/has-rivals
	$(BIN)/python -m benchmarks

# Installs nothing: PYTHON is one that has this machine's torch, the other dependencies and pytest.
gpu-check:
	$(PYTHON) -m benchmarks.gpu_check

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-base: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c requirements.txt -e .
	$(BIN)/python -m compileall -q pinnsweep
	touch $@

$(VENV)/has-%: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c requirements.txt -e '.[$*]'
	$(BIN)/python -m compileall -q pinnsweep
	touch $@ $(VENV)/has-base
