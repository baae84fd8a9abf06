PYTHON ?= python3
VENV ?= .venv
PRESET ?= reduced
export PATH := $(abspath $(VENV))/bin:$(PATH)
INSTALLED := $(VENV)/installed
BIN := $(VENV)/bin

# The environment remembers its build of torch, so TORCH is needed only to change it.
CHOICE := $(VENV)/torch-build
CHOSEN := $(or $(shell cat $(CHOICE) 2>/dev/null),cuda13)
TORCH ?= $(CHOSEN)
PINS.cuda13 := requirements.txt
PINS.cuda12 := requirements-cuda12.txt
PINS.cpu := requirements.txt
PINS := $(or $(PINS.$(TORCH)),$(error TORCH: '$(TORCH)' is no build of torch: use cuda13, cuda12 or cpu))
ifneq ($(TORCH),$(CHOSEN))
.PHONY: $(INSTALLED)
endif

.PHONY: install demo test test-slow bench lint format schema lock reference

install: $(INSTALLED)

demo: $(INSTALLED)
	$(BIN)/snakemake --cores all

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

# Three on two cores, since some tests mostly wait, for Slurm or for conda.
test-slow: $(INSTALLED)
	$(BIN)/pytest -n 3 --dist worksteal -m slow

bench: $(INSTALLED) $(VENV)/baselines
	@for name in training metrics decoding group_beam scaling launches registers projection teaching packs waiting; do \
		TQDM_DISABLE=1 PYTHONPATH=tests:$(VENV)/baselines $(BIN)/python benchmarks/$$name.py || exit; \
	done
	@for name in captioner repeated; do $(BIN)/python benchmarks/$$name.py || exit; done # with our own transformers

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
	$(BIN)/python -c "from refgames.commands.configuration import schema; print(schema(), end='')" > workflow/config.schema.json
	$(BIN)/python docs/api.py > docs/api.md

lock: $(INSTALLED)
	$(BIN)/python envs/refresh.py

reference: $(INSTALLED)
	$(BIN)/python workflow/reference.py $(addprefix results/,$(PRESET))

$(INSTALLED): pyproject.toml $(PINS)
	rm -f $@
	$(PYTHON) -m venv $(VENV)
# NVIDIA's wheels for CUDA 12 and 13 have other names but share files, so the old build must go first.
ifneq ($(TORCH),$(CHOSEN))
	$(BIN)/pip uninstall -qq --yes $$(grep -ohE '^(torch|triton|cuda-|nvidia-)[^=]*' $(PINS.cuda13) $(PINS.cuda12))
	echo $(TORCH) > $(CHOICE)
endif
# PyPI has no CPU build for Linux on x86-64. uv knows where PyTorch keeps it, and pip then leaves it in place.
ifeq ($(TORCH),cpu)
	$(BIN)/pip install --quiet --constraint $(PINS) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint $(PINS) --torch-backend cpu --no-deps torch torchvision
endif
	$(BIN)/pip install --quiet --no-compile --constraint $(PINS) --editable ".[dev]"
# pip would take one core for this, and compile the libraries' tests too. Some files are not meant for this Python.
	$(BIN)/python -m compileall -qq -j0 -x '/tests/' $(VENV)/lib src || true
	touch $@

$(VENV)/baselines: benchmarks/baselines.txt | $(INSTALLED)
	rm -rf $@
	$(BIN)/pip install --quiet --no-deps --target $@ --requirement $<
