# Each target does its own set-up, in .venv. It takes Python 3.11 or later, and a C compiler.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# pyeda comes as source, which GCC 14 and later reject without this flag.
INSTALL_PYEDA := CFLAGS=-Wno-incompatible-pointer-types $(INSTALL) pyeda

.PHONY: demo test rtl

demo: .venv/installed
	$(BIN)/treesynth demo

test: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile --quiet

rtl: .venv/installed
	$(BIN)/python rtl/regenerate.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	-$(INSTALL_PYEDA)
	touch $@

.venv/installed-for-tests: .venv/installed
	$(INSTALL_PYEDA)
	$(INSTALL) --editable ".[all,dev]"
	$(BIN)/treesynth setup --simulator icarus
	$(BIN)/treesynth setup --simulator verilator
	touch $@
