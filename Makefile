PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
AGENTS := $(CURDIR)/$(VENV)/agents

export DVC_NO_ANALYTICS := 1
unexport PYTHONDONTWRITEBYTECODE  # DVC starts three times slower without cached bytecode

.PHONY: demo test test-all lint docs install agents actionlint mlflow constraints

demo: $(VENV)/examples.installed
	$(BIN)/arbor run task=flights profile=smoke strategist=search

test test-all: export PATH := $(BIN):$(AGENTS)/node_modules/.bin:$(CURDIR)/$(VENV)/tools/bin:$(PATH)
PYTEST := $(BIN)/pytest --numprocesses auto --dist worksteal --quiet

test: install
	$(PYTEST) -m "not heavy" $(TESTS) $(OR_NONE)

# The same, and then the heavy tests. TESTS may name those of only one tier, so pytest's exit
# code for "no tests" is let through.
test-all: OR_NONE := || [ $$? = 5 ]
test-all: test
	$(PYTEST) -m heavy $(TESTS) $(OR_NONE)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Writes docs/reference/keys.md from the config's schema.
docs: install
	$(BIN)/python docs/write_keys.py

install: $(VENV)/dev.installed

# The real Claude Code and Codex, for the tests. It needs npm.
agents: install
	npm install --silent --no-audit --no-fund --no-update-notifier --no-package-lock --prefix $(AGENTS) \
		@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3

# For the test of action.yml. It needs micromamba.
actionlint: install
	micromamba create --quiet --yes --prefix $(CURDIR)/$(VENV)/tools --channel conda-forge actionlint=1.7.12

# MLflow's server, for the tests. It has an environment of its own, since it needs an older pyarrow.
mlflow: install
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(VENV)/mlflow
	$(BIN)/uv pip install --quiet --python $(VENV)/mlflow/bin/python mlflow==3.19.0

constraints: $(BIN)/uv
	echo '# The versions that the tests run with. Made by `make constraints`.' > constraints.txt
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--quiet --no-header --no-annotate >> constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/%.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[$*]'
	touch $@
