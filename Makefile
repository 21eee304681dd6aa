PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Named after the checkout and its pyproject.toml rather than dated, so that an environment
# shared by several clones is always pointed at the one in use.
INSTALLED := $(VENV)/.installed-$(shell pwd | cat - pyproject.toml | cksum | cut -d' ' -f1)

.PHONY: demo test servers faults bench stack

demo: $(INSTALLED)
	$(BIN)/clickloop demo

test: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 3 --dist loadfile

servers: $(INSTALLED)
	@$(BIN)/python -m tests.servers

faults: $(INSTALLED)
	CLICKLOOP_FAULTS=long $(BIN)/pytest tests/faults -s

stack:
	deploy/up --profile simulate

bench: $(INSTALLED)
	$(BIN)/pip install --disable-pip-version-check --quiet --editable '.[bench]'
	$(BIN)/python -m bench.speed

$(INSTALLED):
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	rm -f $(VENV)/.installed-*
	$(BIN)/pip install --disable-pip-version-check --editable '.[test]'
	touch $@
