PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
INSTALLED := $(VENV)/installed
BIN := $(VENV)/bin

.PHONY: install demo test test-slow bench lint format schema lock reference

install: $(INSTALLED)

demo: $(INSTALLED)
	$(BIN)/snakemake --cores all --quiet rules
	@echo "Open results/demo/index.html"

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-slow: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal -m slow

bench: $(INSTALLED) $(VENV)/baselines
	@for name in training metrics decoding group_beam scaling; do \
		PYTHONPATH=tests:$(VENV)/baselines $(BIN)/python benchmarks/$$name.py || exit; \
	done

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

# All of a finished `reduced` run that may be passed on: nothing that shows or describes a photograph.
reference:
	test -f results/reduced/provenance.json
	rm -rf results/reference && mkdir results/reference
	cd results/reduced && cp --parents claims.csv provenance.json */claims.json */*.csv */aggregates/* \
		temporal/tables/* pragmatic/tables/* temporal/figures/*.png pragmatic/figures/accuracy_*.png ../reference
	cd results/reference/pragmatic && rm aggregates/samples.json tables/sample_games.*

$(INSTALLED): pyproject.toml requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint requirements.txt --editable ".[dev]"
	touch $@

$(VENV)/baselines: benchmarks/baselines.txt | $(INSTALLED)
	rm -rf $@
	$(BIN)/pip install --quiet --no-deps --target $@ --requirement $<
