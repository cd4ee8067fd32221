PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo check test test-all lint benchmark sandbox

demo: sandbox
	$(BIN)/zonewise demo --open

check: lint
	$(BIN)/pytest -n 2 -m "not real_parts" $(ARGS)

test test-all: sandbox
	$(BIN)/python scripts/browser.py
	@# The tests start hundreds of processes, and with PYTHONDONTWRITEBYTECODE each would compile the source anew.
	@$(BIN)/python -m compileall -q dashboard placement
	$(BIN)/pytest -n 3 --dist loadgroup $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/djlint templates --check
	ZONEWISE_HOME=.venv/lint-home $(BIN)/mypy
	$(BIN)/lint-imports

benchmark: sandbox
	$(BIN)/python -m tests.benchmarks

sandbox: .venv/installed
	@$(BIN)/python -m placement.sandbox.tools

.venv/installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || \
	  { echo "Python 3.11 or later, with venv, is needed: get it from https://www.python.org/downloads/ or set PYTHON." >&2; exit 1; }
	@echo "Installing Python packages into .venv (once)"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --constraint requirements.txt --editable '.[dev,postgres]'
	@touch $@
