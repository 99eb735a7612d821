SUPPORTED := 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))'
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c $(SUPPORTED) 2> /dev/null && echo $$python && break; done)
# Used unless .venv has a torch already, such as a CPU build.
TORCH ?= torch==2.13.0
PREFECT_PORT ?= 4200
MLFLOW_PORT ?= 5000

BIN := .venv/bin
# pip compiles on one core, so that is done afterwards, on all. Tests compile what they import.
COMPILE ?= $(BIN)/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
FOR_DEMO := .venv/.with-qa

.PHONY: demo ui up down plugin test pytest lint setup

# DVC would warn again and again of each empty table. If it fails, the second call says why.
demo: $(FOR_DEMO) data
	@PATH="$(CURDIR)/$(BIN):$$PATH"; dvc repro --quiet || dvc repro
	@echo "Open results/match/report.html. The questions and scores are in results/qa and results/qa-score."

ui: $(FOR_DEMO)
	@$(BIN)/skytally ui

# With no source of your own, the flows read the demo's data.
up: .venv/.with-flows $(if $(SKYTALLY_SOURCE)$(shell grep -E '^[^\#]*source"?:' prefect.yaml),,data)
	@$(BIN)/skytally up --prefect-port $(PREFECT_PORT) --mlflow-port $(MLFLOW_PORT)

down:
	@$(BIN)/skytally down

plugin:
	@"$(PYTHON)" qgis_plugin/build.py

test: setup
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

# By default the files with the fewest tests go last. Those are the slowest, and would idle a core.
pytest: setup
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

setup: .venv/.everything

# The .pth file lets .venv/bin/dvc find `skytally` when the environment is not activated.
.venv/.made:
	@test -x $(BIN)/python || "$(or $(PYTHON),false)" -c $(SUPPORTED) || \
		{ echo "Python 3.11 to 3.13 is needed; name one, as in make PYTHON=python3.12"; false; }
	@test -x $(BIN)/python || "$(PYTHON)" -m venv .venv
	@echo 'import os, sys; os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), sys.prefix + "/bin"])' \
		> "$$(echo .venv/lib/python3*/site-packages)/own-commands.pth"
	@touch $@

# The name ends in that of an extra.
.venv/.with-%: pyproject.toml constraints.txt | .venv/.made
	@echo "Installing into .venv, which takes a few minutes the first time"
	@grep -v -E '^(torch|triton|nvidia|cuda)' constraints.txt > .venv/constraints.txt
	@test -d .venv/lib/python3*/site-packages/torch || $(INSTALL) --constraint .venv/constraints.txt "$(TORCH)"
	$(INSTALL) --constraint .venv/constraints.txt --editable ".[$*]"
	@$(COMPILE) || true
	@touch $@

# sam2 comes as source, and an isolated build would install a second torch just to compile a CUDA
# kernel that we don't use.
.venv/.everything: pyproject.toml constraints.txt | .venv/.made
	@echo "Installing all extras into .venv, which takes a few minutes the first time"
	$(INSTALL) --constraint constraints.txt --editable ".[dev,flows,paper]"
	$(INSTALL) --constraint constraints.txt --upgrade setuptools
	SAM2_BUILD_CUDA=0 $(INSTALL) --constraint constraints.txt --no-build-isolation sam2
	@$(COMPILE) || true
	@touch $@ $(FOR_DEMO) .venv/.with-flows

# Only if there is no data/, so that the demo never replaces your own.
data: | $(FOR_DEMO)
	$(BIN)/python demo/fetch_images.py demo/images
	$(BIN)/skytally data import demo/images --benchmark demo/benchmark.yaml
