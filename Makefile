PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint

install: .venv/.installed

demo: install
	$(BIN)/memling demo

test: install .venv/oracles/.installed
	MEMLING_ORACLES=$(CURDIR)/.venv/oracles OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --only-binary :all: --constraint constraints.txt --editable '.[dev]'
	touch $@

# Old libraries that the tests compare against. They stay off the path, and borrow torch from .venv.
.venv/oracles/.installed: tests/oracles.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(@D) --requirement $<
	touch $@
