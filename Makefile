# Each target sets up what it needs in .venv. `make VENV=elsewhere PYTHON=python3.12 test` changes where and which.
PYTHON ?= python3
VENV ?= .venv
# With a GPU the CUDA tests run on it; `make test-cuda CUDA=cuda12` is for an older driver.
CUDA ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo cuda13 || echo emulator)
BIN := $(VENV)/bin
PARALLEL ?= -n logical --maxprocesses 4
with = $(addprefix $(VENV)/with-,$(1))

.PHONY: demo web test test-oracles test-cuda test-install test-web test-arm lint
.NOTPARALLEL:

demo: $(call with,fast)
	$(BIN)/tinyct demo

web: | $(BIN)/pip
	$(BIN)/python examples/web/build.py

test: $(call with,fast test)
	$(BIN)/python -m pytest -q $(PARALLEL)

test-oracles: $(call with,fast test hub oracles)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q $(PARALLEL) tests/oracles

test-cuda: $(call with,test $(CUDA))
	$(BIN)/python -m pytest -q $(PARALLEL) tests/cuda

test-install: $(call with,test)
	$(BIN)/python -m pytest -q $(PARALLEL) tests/install

test-web: web $(call with,test browser)
	$(BIN)/python -m pytest -q -rP tests/web

test-arm: | $(BIN)/pip
	PYTHON=$(BIN)/python bash tests/arm/run.sh

lint: $(call with,fast lint)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# One empty file for each extra that is installed.
$(VENV)/with-%: setup.cfg | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --editable '.[$*]'
	@touch $@
