PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
INSTALLED := $(VENV)/installed
BIN := $(VENV)/bin

.PHONY: install demo test test-slow lint format schema lock

install: $(INSTALLED)

demo: $(INSTALLED)
	$(BIN)/snakemake --cores all --quiet rules
	@echo "Open results/demo/index.html"

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow"

test-slow: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadgroup -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile workflow

schema: $(INSTALLED)
	$(BIN)/python -c "from refgames.config import schema; print(schema(), end='')" > workflow/config.schema.json

lock: $(INSTALLED)
	$(BIN)/python envs/refresh.py

$(INSTALLED): pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint requirements.txt --editable ".[dev]"
	touch $@
