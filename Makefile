# Each target installs what it needs into $(VENV) first.
PYTHON ?= python3
VENV ?= .venv

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable
ENCODER := sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
download = for model in $(1); do $(BIN)/hf download --quiet $$model \
	--include '*.json' --include '*.model' --include model.safetensors || exit; done

.PHONY: serve test test-models lint bench-setup

serve: $(VENV)/.base
	exec $(BIN)/signqa serve $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# The tests that use these skip without them.
test-models: $(VENV)/.dev
	$(call download,$(ENCODER) google/flan-t5-small google-t5/t5-small)

bench-setup: $(VENV)/.dev
	$(call download,$(ENCODER) google/flan-t5-base google/vit-base-patch16-224 facebook/detr-resnet-50)

bench-%: benchmarks/%.py $(VENV)/.dev
	$(BIN)/python -m benchmarks.$* $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"signqa needs Python 3.11 or later: run make with PYTHON=/path/to/python")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $(VENV)/.base $@
