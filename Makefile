PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
PIP_INSTALL := $(BIN)/pip install --disable-pip-version-check --constraint constraints.txt
UV_INSTALL := $(BIN)/uv pip install --python $(BIN)/python --constraint constraints.txt

.PHONY: demo test lint docs wheel-check install

demo: $(READY)
	$(BIN)/sponge demo --out runs/demo

# Three workers keep two cores busy, since tests of servers spend some of their time waiting.
test: $(READY)
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/mkdocs build --strict

wheel-check: $(READY)
	.ci/check-wheel

install: $(READY)

# uv installs in half of pip's time, but reads none of pip's settings. So pip fetches torch, whose
# build those settings choose, and installs everything if uv cannot reach an index.
$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else "Sponge needs Python 3.11 to 3.14. Try: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP_INSTALL) --no-deps torch uv
	$(UV_INSTALL) --editable '.[dev]' || $(PIP_INSTALL) --editable '.[dev]'
	touch $@
