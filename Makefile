# Each target first sets up what it needs, inside this directory. It requires uv or any python3.
PYTHON_VERSION := $(shell cat .python-version)
# A pyenv shim can be on PATH and still fail under .python-version, so uv must also run.
UV := $(shell uv --version >/dev/null 2>&1 && command -v uv || echo .tools/bin/uv)
# Given only a version, uv finds or downloads the interpreter.
PYTHON ?= $(firstword $(wildcard $(addsuffix /bin/python,$(shell pyenv prefix $(PYTHON_VERSION) 2>/dev/null))) $(PYTHON_VERSION))
BIN := .venv/bin
RESOLUTION ?= highest

.PHONY: demo test test-wheel lint docs validate bench

demo: .venv/.ready
	$(BIN)/ccttools demo

test: .venv/.ready
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Installs the wheel as a user does: without the lock file, and outside the checkout.
test-wheel: | $(UV)
	directory=$$(mktemp -d) && trap 'rm -rf "$$directory"' EXIT && \
	$(UV) build --quiet --wheel --python "$(PYTHON)" --out-dir "$$directory" && \
	$(UV) venv --quiet --python "$(PYTHON)" "$$directory/venv" && \
	$(UV) pip install --quiet --python "$$directory/venv" --resolution $(RESOLUTION) --requirements pyproject.toml "$$directory"/*.whl && \
	cd "$$directory" && venv/bin/python -I "$(CURDIR)/tests/import_all_modules.py" && venv/bin/ccttools --version

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy ccttools
	$(BIN)/lint-imports

docs: .venv/.ready
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/mkdocs build --strict

validate: .venv/.ready
	$(BIN)/pytest tests/validation -s $(ARGS)

bench: .venv/.ready
	$(UV) sync --frozen --inexact --group bench
	$(BIN)/python -m tests.benchmarks.run $(ARGS)

.venv/.ready: pyproject.toml uv.lock .python-version | $(UV)
	$(UV) sync --frozen --python "$(PYTHON)"
	touch $@

# Outside this directory, pyenv's python3 runs even if it lacks the version in .python-version.
.tools/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.tools"
	.tools/bin/python -m pip install --quiet uv
