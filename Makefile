# `make dashboard`, `make lab` and `make test` each set up .venv first. ARGS is passed on: make dashboard ARGS=chembl
BIN := .venv/bin
UV := $(if $(shell command -v uv),uv,.uv/bin/uv)
LOCAL_UV := $(filter .uv/%,$(UV))
# Otherwise the first start compiles the modules of torch.
UV_SYNC_FLAGS := --compile-bytecode

.PHONY: dashboard lab test lint install lock

dashboard lab: install
	$(BIN)/graphcl $@ $(ARGS)

# Two processes. Threads that spin while they wait would take the other one's core.
test: install
	OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: install | $(LOCAL_UV)
	$(UV) lock --check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# --frozen never rewrites uv.lock with a private index's URLs; --inexact keeps the packages that a user added.
.venv/installed: pyproject.toml uv.lock .python-version | $(LOCAL_UV)
	$(UV) sync --frozen --inexact $(UV_SYNC_FLAGS)
	$(BIN)/python -m compileall -q graphcl_core lab
	$(BIN)/python -c 'from graphcl_lab.evaluation.umap_process import compile_umap; compile_umap()'
	touch $@

lock: | $(LOCAL_UV)
	$(UV) lock --upgrade

# From another directory, since pyenv has no python3 where .python-version names a version that it lacks.
.uv/bin/uv:
	cd / && python3 -m venv --clear "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv
