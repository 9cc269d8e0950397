PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# TORCH_BACKEND chooses a build of torch by uv's name for it, such as cu126 or cpu.
INSTALL := $(BIN)/uv pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt$(if $(TORCH_BACKEND), --torch-backend $(TORCH_BACKEND))

.PHONY: install demo test quick faults checks autoscaler lab slurm

# Any build satisfies the pinned version, so uv replaces one only when told to.
install: $(READY)
ifdef TORCH_BACKEND
	$(INSTALL) --reinstall torch
endif

# Without compiled bytecode, each of a first sweep's processes would compile torch and Ray again.
$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "trialtree needs Python 3.11, 3.12 or 3.13: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(INSTALL) --editable '.[dev]'
	touch $@

demo: $(READY)
	TRIALTREE_LOCAL=1 $(BIN)/python -m platform.sweep dmea_ablations --profile demo

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m 'not faults'

quick: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m 'not slow and not faults' --durations 10

faults: $(READY)
	$(BIN)/python -m pytest -m faults

checks: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Each runs within network, PID and mount namespaces of its own. CONTRIBUTING.md lists what they need.
autoscaler lab slurm: $(READY)
	$(BIN)/python -m tests.clusters.$@ $(PHASES)
