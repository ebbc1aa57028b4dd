PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
HEADLESS := SDL_VIDEODRIVER=dummy SDL_AUDIODRIVER=dummy

.PHONY: demo test lint docs constraints

demo: $(VENV)/.all ## Profile a slow DQN, fix it, and then train the same agent on the fast path
	$(HEADLESS) $(BIN)/hotloop profile --python $(BIN)/python examples/lunar_dqn.py
	$(HEADLESS) $(BIN)/hotloop fix --python $(BIN)/python examples/lunar_dqn.py
	$(BIN)/hotloop train lunar-dqn

test: lint ## Lint, check types and run the tests
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: $(VENV)/.dev ## Write the rules' manual from their docstrings
	PYTHONIOENCODING=utf-8 $(BIN)/python -m hotloop.report.manual > docs/rules.md

constraints: $(VENV)/.dev ## Pin what is installed now
	{ echo "# The versions that the tests run against, on Python 3.11. Written by: make constraints"; \
	  $(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//; s/$$/; python_version == "3.11"/'; } > constraints.txt

$(VENV)/.all $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) --upgrade pip
	$(INSTALL) --editable ".[$*]"
	touch $@
