# .venv is made, at the versions in requirements.lock, whenever it is missing or out of date.
PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint requirements.lock

.PHONY: qm9 test lint wheel lock

qm9: .venv/.core
	$(BIN)/molstride train qm9 $(ARGS)

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

wheel:
	PYTHON=$(PYTHON) .ci/wheel

# Pins what is installed now. CUDA's packages and torch's local tag differ between machines.
lock: .venv/.dev
	$(BIN)/python -m pip freeze --exclude-editable | grep -v -E '^(nvidia|cuda|triton)' \
		| sed 's/+[a-z0-9.]*$$//' > requirements.lock

.venv/.core: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[qm9]'
	touch $@

# The trace reader's own dependencies include all of JupyterLab; those it needs are in the list.
.venv/.dev: .venv/.core requirements-dev.txt
	$(INSTALL) --editable '.[all]' --requirement requirements-dev.txt
	$(INSTALL) --no-deps HolisticTraceAnalysis
	touch $@
