VENV ?= .venv
BIN := $(VENV)/bin
PYTHON_VERSION := $(shell cat .python-version)
BOOTSTRAP_DIRECTORY := $(CURDIR)/.uv
UV ?= $(or $(shell command -v uv),$(BOOTSTRAP_DIRECTORY)/bin/uv)
# Jobs are separate processes. Where Python may write no bytecode, each would compile its imports.
INSTALL := "$(UV)" pip install --quiet --python $(BIN)/python --compile-bytecode --constraints constraints.txt

.PHONY: example test test-slow test-slurm coverage lint docs constraints compiled uv FORCE

example: $(VENV)/installed compiled
	$(BIN)/foldwise run

test: $(VENV)/installed-dev compiled
	$(BIN)/pytest -n auto --dist worksteal

test-slow: $(VENV)/installed-dev compiled
	$(BIN)/pytest -n auto --dist worksteal -m slow

test-slurm: $(VENV)/installed-dev compiled
	$(BIN)/pytest -m slurm

coverage: $(VENV)/installed-dev compiled
	$(BIN)/coverage erase
	$(BIN)/coverage run -m pytest -n auto --dist worksteal
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

docs: $(VENV)/installed-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . site
	@echo "Manual: site/docs/index.html"

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python scripts/check_vocabulary.py
	$(BIN)/mypy
	$(BIN)/lint-imports
	PATH="$(abspath $(BIN)):$$PATH" snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint --config out=.lint

constraints: uv
	"$(UV)" pip compile --quiet --upgrade --universal --python-version $(PYTHON_VERSION) \
		--extra dev --no-annotate --custom-compile-command 'make constraints' \
		--output-file constraints.txt pyproject.toml

# uv compiles site-packages only, which an editable install is not in.
compiled: $(VENV)/installed
	@$(BIN)/python -m compileall -q src

# python3 runs outside the checkout: a pyenv shim fails if it lacks the version in .python-version.
uv:
	@"$(UV)" --version >/dev/null 2>&1 || \
		(cd / && python3 -m pip install --quiet --upgrade --target "$(BOOTSTRAP_DIRECTORY)" uv) || \
		{ echo "Cannot install uv with python3 -m pip. Install pip or uv, and run make again." >&2; exit 1; }

# Replaces an environment that is incomplete or has another Python version.
$(VENV)/pyvenv.cfg: FORCE | uv
	@test -f $@ && $(BIN)/python --version 2>/dev/null | grep -qF "Python $(PYTHON_VERSION)." || \
		{ test $(VENV) != .venv || rm -rf .venv; \
		"$(UV)" venv --quiet --clear --seed --python $(PYTHON_VERSION) $(VENV); }

$(VENV)/installed: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(INSTALL) --editable '.[dev]'
	touch $@
