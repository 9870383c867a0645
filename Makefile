PYTHON ?= python3
BIN := .venv/bin
PACKAGES := core store extract index search train fusion verify evaluate benchmarks

# On Linux, PyPI's torch brings several GB of CUDA. With CPU=1, PyTorch's CPU build is installed first and so is kept.
ifdef CPU
INSTALL_TORCH := $(BIN)/python -m pip install 'torch<2.15' torchvision --index-url https://download.pytorch.org/whl/cpu
endif

.PHONY: demo test test-slow lint format check

demo: .venv/.installed
	$(BIN)/reelseek demo

test: .venv/.installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -m "not slow"

test-slow: .venv/.installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -m slow

lint: .venv/.installed-dev .typed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd .typed && ../$(BIN)/mypy --config-file ../pyproject.toml --package reelseek
	cd .typed && ../$(BIN)/lint-imports --no-logo ../pyproject.toml --no-cache

format: .venv/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

check: lint test test-slow

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(INSTALL_TORCH)
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL_TORCH)
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@ .venv/.installed

# Type checkers do not read setuptools' package-dir table, so they get links in the installed shape.
.typed: $(wildcard reelseek/*)
	rm -rf $@ && mkdir -p $@/reelseek
	ln -s $(addprefix ../../,$(PACKAGES) $(filter-out %/__pycache__,$^)) $@/reelseek
