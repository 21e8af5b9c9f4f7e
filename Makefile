BIN := .venv/bin

.PHONY: help lint format

help:  ## List these targets
	@grep -E '^[a-z-]+:.*##' Makefile | sed -E 's/:.*## /\t/'

lint:  ## Check style, types and imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

PROTOC = PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m grpc_tools.protoc -Iproto \
	$(foreach kind,python grpc_python mypy mypy_grpc,--$(kind)_out=$(1)) proto/nearkin_proto/v1/*.proto

.PHONY: proto proto-check

proto:  ## Generate the gRPC stubs
	$(call PROTOC,proto)

proto-check:  ## Fail if the committed stubs are stale
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(call PROTOC,$$fresh) && \
	diff -r -x '*.proto' -x '__*' "$$fresh/nearkin_proto/v1" proto/nearkin_proto/v1
