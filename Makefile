PYTHON ?= python3
# Installed first and by version, so that pip prefers a build that is already at hand.
# Every later install names it again, or pip may replace it while it backtracks.
TORCH ?= torch==2.13.0
BIN := .venv/bin
OLDEST := .venv/oldest
INSTALL := DS_BUILD_OPS=0 $(BIN)/python -m pip install --quiet

.PHONY: demo test test-slow test-oldest instantiations benchmarks gpu-check

demo: .venv/.core
	@scripts/demo.sh $(BIN)

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -rs -m "not slow"

test-slow: .venv/.dev instantiations
	$(BIN)/pytest -q -rs -m slow --durations=10

# The quick tests with each dependency at its lower bound, but for torch. pip would backtrack for minutes.
test-oldest:
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/pip install --quiet uv $(TORCH)
	grep -oE '"[a-z][^"]*>=[0-9.]+' pyproject.toml | sed -E '/"(torch|setuptools)>/d; s/"|\[.*]//g; s/>/=/' > $(OLDEST)/pins
	DS_BUILD_OPS=0 $(OLDEST)/bin/uv pip install --quiet --python $(OLDEST) --constraint $(OLDEST)/pins -e ".[dev]"
	scripts/instantiations.sh $(OLDEST)
	NUMBA_CACHE_DIR=$(abspath $(OLDEST))/numba $(OLDEST)/bin/pytest -q -rs -m "not slow"

instantiations: .venv/.instantiations
	scripts/instantiations.sh .venv

benchmarks: .venv/.peers
	$(BIN)/python -m benchmarks.training.steps

# Installs nothing, since a machine with a GPU may have no network.
gpu-check:
	$(firstword $(wildcard $(BIN)/python) $(PYTHON)) -m benchmarks.training.gpu_check

.venv/.torch:
	$(PYTHON) -m venv .venv
	$(INSTALL) --upgrade pip
	$(INSTALL) $(TORCH)
	@touch $@

.venv/.core: pyproject.toml .venv/.torch
	$(INSTALL) $(TORCH) -e .
	@touch $@

.venv/.dev .venv/.instantiations: .venv/.%: pyproject.toml .venv/.torch
	$(INSTALL) $(TORCH) -e ".[$*]"
	@touch $@ .venv/.core

# FBGEMM 1.9 does not load beside this torch, and its own requirements would replace torch.
.venv/.peers: pyproject.toml .venv/.torch
	$(INSTALL) $(TORCH) -e ".[baselines]" fasttext-community wikipedia2vec
	$(INSTALL) --no-deps fbgemm-gpu-cpu==1.8.0
	@touch $@
