PYTHON ?= python3.11
BIN := .venv/bin
# pip compiles on one core, so that is done afterwards, on all. Tests compile what they import.
COMPILE ?= $(BIN)/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

PREFECT_PORT ?= 4200
MLFLOW_PORT ?= 5000

.PHONY: demo ui up down test pytest lint setup

demo: .venv/.installed data
	@PATH="$(CURDIR)/$(BIN):$$PATH" dvc repro
	@echo "Open results/match/report.html. The questions and scores are in results/qa and results/qa-score."

ui: .venv/.installed
	@$(BIN)/skytally ui

# With no source of your own, the flows read the demo's data.
up: .venv/.installed $(if $(SKYTALLY_SOURCE)$(shell grep -E '^[^\#]*source"?:' prefect.yaml),,data)
	@$(BIN)/skytally up --prefect-port $(PREFECT_PORT) --mlflow-port $(MLFLOW_PORT)

down:
	@$(BIN)/skytally down

test: .venv/.installed-sam2
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

# By default the files with the fewest tests go last. Those are the slowest, and would idle a core.
pytest: .venv/.installed-sam2
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

setup: .venv/.installed-sam2

.venv/.installed: pyproject.toml constraints.txt
	@echo "Installing into .venv, which takes a few minutes the first time"
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[dev,flows,open-clip]"
	@$(COMPILE) || true
	@touch $@

# sam2 comes as source, and an isolated build would install a second torch just to compile a CUDA
# kernel that we don't use.
.venv/.installed-sam2: .venv/.installed
	$(INSTALL) --upgrade setuptools
	SAM2_BUILD_CUDA=0 $(INSTALL) --no-build-isolation sam2
	@touch $@

# Only if there is no data/, so that the demo never replaces your own.
data: | .venv/.installed
	$(BIN)/python demo/fetch_images.py demo/images
	$(BIN)/skytally data import demo/images --benchmark demo/benchmark.yaml --keep-unlabelled
