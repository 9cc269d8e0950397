PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo test faults checks autoscaler lab

install: $(READY)

# torch goes first and alone, so that no other package picks a build of it.
$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "trialtree needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt torch
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	TRIALTREE_LOCAL=1 $(BIN)/python -m platform.sweep dmea_ablations --profile demo

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m 'not faults'

faults: $(READY)
	$(BIN)/python -m pytest -m faults

checks: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Each runs within network, PID and mount namespaces of its own. docs/cluster.md has their needs.
autoscaler lab: $(READY)
	$(BIN)/python -m tests.clusters.$@
