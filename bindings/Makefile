GO ?= go
PYTHON ?= python3
VENV := $(abspath ../.tools/venv)
PYTHON_FILES := python ../examples ../bench/peers/harness
RUFF_CONFIG := --config python/pyproject.toml
export PIP_DISABLE_PIP_VERSION_CHECK := 1

.PHONY: test lint wheel

test: wheel
	$(MAKE) -C c test
	$(GO) build -buildvcs=false -o build/ ./internal/peer ../examples/camera
	$(VENV)/bin/pytest -q python

lint: $(VENV)/ready
	$(VENV)/bin/ruff check $(RUFF_CONFIG) $(PYTHON_FILES)
	$(VENV)/bin/ruff format --check $(RUFF_CONFIG) $(PYTHON_FILES)
	cd python && $(VENV)/bin/mypy

# The tests run against the wheel, installed. Keeping the build directory makes it quick to rebuild.
wheel: $(VENV)/ready
	rm -rf build/wheel
	$(VENV)/bin/pip wheel -q --no-build-isolation --no-deps -w build/wheel --config-settings build-dir=$(CURDIR)/build/cmake ./python
	$(VENV)/bin/pip install -q --force-reinstall --no-deps build/wheel/*.whl

$(VENV)/ready: python/requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q -r $<
	touch $@
