# Each target sets up what it needs in .venv, on the Python that .python-version names.
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
READY := .venv/ready
# Without uv on the PATH, any Python 3 installs a private copy.
PYTHON ?= python3
PRIVATE_UV := $(if $(shell command -v uv),,.uv/$(SCRIPTS)/uv)
UV := $(or $(PRIVATE_UV),uv)
export REVERIE_CACHE ?= $(CURDIR)/.venv/models

.PHONY: demo test lint bench clients reference pins

demo: $(READY)
	@$(BIN)/reverie demo

# Four workers even on two cores: tests also wait for fsync, servers and subprocesses.
test: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m tests.fetch_models
	$(BIN)/pytest -q -rs -n 4 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The real agent clients against a scripted model. Needs Linux, root and npm.
clients: $(READY)
	$(BIN)/python -m tests.clients

# make bench ONLY="recall govern"
bench: $(READY)
	@$(BIN)/python -m benchmarks $(ONLY)

# Regenerate docs/reference from the code.
reference: $(READY)
	$(BIN)/python -m tests.reference

# Move constraints.txt to the latest releases.
pins: | $(PRIVATE_UV)
	$(UV) pip compile --quiet --upgrade --python $(shell cat .python-version) --universal --all-extras \
		--no-header --no-annotate pyproject.toml --output-file constraints.txt

$(READY): pyproject.toml hatch_build.py src/reverie/text/glossary.txt constraints.txt .python-version | $(PRIVATE_UV)
	$(BIN)/python -c "import sys; sys.exit(not sys.version.startswith('$(shell cat .python-version).'))" 2>/dev/null \
		|| $(UV) venv --quiet --clear .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt \
		--reinstall-package reverie --editable ".[dev]"
	$(BIN)/python -m compileall -q src
	@touch $@

.uv/$(SCRIPTS)/uv:
	$(PYTHON) -m venv .uv
	.uv/$(SCRIPTS)/python -m pip install --quiet uv
