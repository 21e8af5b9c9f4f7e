PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile -c constraints.txt
INSTALL := $(PIP) -e
# On Linux, PyPI's torch brings gigabytes of CUDA; TORCH=torch takes it all the same. Pip's own
# sources are asked for the CPU build before this index.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
TORCH := $(shell grep ^torch== constraints.txt)$(if $(filter Linux,$(shell uname)),+cpu)
# One more than two cores, since many tests wait for a server or sit out an outage.
WORKERS ?= 3

# Where bytecode may not be written, every test that starts a process compiles torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint bench reference

help:  ## List these targets
	@grep -E '^[a-z-]+:.*##' Makefile | sed -E 's/:.*## /\t/'

.venv/torch.done: constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(PIP) --no-deps $(TORCH) 2>/dev/null || $(PIP) --no-deps $(TORCH) --index-url $(TORCH_INDEX)
	touch $@

.venv/demo.done: pyproject.toml .venv/torch.done
	$(INSTALL) '.[demo]'
	touch $@

.venv/dev.done: pyproject.toml .venv/torch.done
	$(INSTALL) '.[dev]'
	touch $@ .venv/demo.done

demo: .venv/demo.done  ## Set up, train on real film ratings, and serve
	$(BIN)/nearkin demo $(ARGS)

test: .venv/dev.done  ## Set up and run the tests
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -rfEs -n $(WORKERS) --dist worksteal

bench: .venv/torch.done  ## Run a benchmark: make bench NAME=quality ARGS=DATA_FOLDER
	$(INSTALL) '.[bench,demo]'
	$(BIN)/python benchmarks/$(NAME)/run.py $(ARGS)

lint:  ## Check style, types and imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference:  ## Generate the reference pages, and record new public names
	$(BIN)/python docs/reference/generate.py
	PYTHONPATH="docs/reference:$$PYTHONPATH" $(BIN)/python tests/release/test_surface.py

PROTOC = PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m grpc_tools.protoc -Iproto \
	$(foreach kind,python grpc_python mypy mypy_grpc,--$(kind)_out=$(1)) \
	--include_source_info --descriptor_set_out=$(1)/nearkin_proto/v1/descriptors.binpb \
	proto/nearkin_proto/v1/*.proto

.PHONY: proto proto-check

proto:  ## Generate the gRPC stubs and descriptors
	$(call PROTOC,proto)

proto-check:  ## Fail if the committed stubs are stale
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(call PROTOC,$$fresh) && \
	diff -r -x '*.proto' -x '__*' "$$fresh/nearkin_proto/v1" proto/nearkin_proto/v1
