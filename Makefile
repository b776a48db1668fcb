PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e
GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo '[gpu]')

.PHONY: serve install test test-gpu lint

serve: .venv/serving
	$(BIN)/starcast serve

install: .venv/testing

# Idle compute threads must not spin, or they starve the other test process.
test: install
	OMP_WAIT_POLICY=PASSIVE OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test-gpu: install
	$(BIN)/pytest -m gpu

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/serving: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.$(GPU)'
	touch $@

.venv/testing: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test]'
	touch $@ .venv/serving
