PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PEERS := $(VENV)-peers
INTEROP := $(VENV)-interop
WITH_DATA := $(if $(DATA),--data $(DATA))
WINDOWS := $(VENV)-windows
WINDOWS_TESTS := $(addprefix tests/,windows turns compaction memory clients http system/test_torture.py)
TS := clients/typescript

.PHONY: run setup test test-windows lint torture torture-cluster soak upgrade bench interop multilingual stalls quality browsing fuzz sample snapshots baseline generate typescript

## Install if need be, start the daemon and open a chat. Pass flags in ARGS.
run: $(VENV)/.run
	@$(BIN)/sessiond chat $(ARGS)

## Only install.
setup: $(VENV)/.dev

## Install if need be, then run the linters and every test.
test: lint $(if $(shell command -v npm),typescript)
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

## Run much of the suite on Python for Windows, under wine. ARGS names other tests.
test-windows: $(WINDOWS)/.installed typescript
	WINDOWS=$(WINDOWS) tests/windows/python -m pytest --numprocesses 2 --dist worksteal \
	  --timeout 600 -o faulthandler_timeout=590 -p no:cacheprovider $(or $(ARGS),$(WINDOWS_TESTS))

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 & \
	  $(BIN)/mypy --platform linux; first=$$?; wait $$! && exit $$first
	$(BIN)/lint-imports

## Write docs/reference.md and the TypeScript types again, from the wire models.
generate: $(VENV)/.dev
	$(BIN)/python -m codegen

## Build the TypeScript client. It needs Node 20 or later, and npm.
typescript: $(TS)/dist/index.js

$(TS)/dist/index.js: $(wildcard $(TS)/src/*.ts) $(TS)/package.json $(wildcard $(TS)/tsconfig*.json) $(TS)/build.mjs
	node $(TS)/build.mjs

## Build dist/sessiond, a folder that needs no Python, and check it. See docs/shipping.md.
.PHONY: bundle test-shipping
EXTRAS ?= http,mcp
BUNDLER := $(VENV)-bundle
bundle:
	$(PYTHON) bundle/build.py --venv $(BUNDLER) --extras '$(EXTRAS)' $(PLUGINS)
	$(BUNDLER)/bin/python -m tests.bundle.smoke dist/sessiond

## Run the recipes of docs/shipping.md on the bundle. It needs Node, rustc and Chromium.
test-shipping: bundle typescript
	$(BUNDLER)/bin/python -m tests.bundle.recipes dist/sessiond $(ARGS)

.PHONY: test-lowest test-newest
EVERY_EXTRA := local embeddings mcp acp http a2a postgres otel
TEST_DEPENDENCIES := -m pytest $(shell grep '^tests/' tests/release/dependency_tests.txt)
LOWEST := $(VENV)-lowest
NEWEST := $(VENV)-newest

## Install the lowest versions that pyproject.toml allows, and run the tests that use each library.
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/python $(TEST_DEPENDENCIES) tests/release/lowest_versions.py $(ARGS)

## Run those tests on conda-forge's newest Python, with the newest libraries. It needs micromamba.
test-newest: $(NEWEST)/.installed
	$(NEWEST)/bin/python $(TEST_DEPENDENCIES) $(ARGS)

# The test tools are left out of the choice, since they have no lower bounds.
$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct \
	  $(EVERY_EXTRA:%=--extra %) pyproject.toml --output-file $(LOWEST)/versions.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) \
	  --requirement $(LOWEST)/versions.txt --editable '.[dev]'
	@touch $@

$(NEWEST)/.installed: pyproject.toml
	rm -rf $(NEWEST)
	micromamba create --yes --quiet --prefix $(abspath $(NEWEST)) --channel conda-forge \
	  'python>=3.15' pip
	$(NEWEST)/bin/python -m pip install --quiet uv
	$(NEWEST)/bin/uv pip install --quiet --python $(NEWEST)/bin/python \
	  $(EVERY_EXTRA:%=--extra %) --extra dev --requirement pyproject.toml --editable .
	@touch $@

## Kill a daemon under load 1,000 times, and check what is left.
torture: $(VENV)/.dev
	$(BIN)/python -m tests.torture.rig $(ARGS)

## Kill and pause three daemons, and restart their PostgreSQL, 200 times.
torture-cluster: $(VENV)/.dev
	$(BIN)/python -m tests.torture.cluster $(ARGS)

## Run 200 threads for 20 minutes against a failing provider, and watch for leaks.
soak: $(VENV)/.dev
	$(BIN)/python -m tests.torture.soak $(ARGS)

## Have the first release write 100,000 messages on each engine, upgrade them, and compare answers.
upgrade: $(VENV)/.dev
	$(BIN)/python -m tests.compat.upgrade $(ARGS)

## Time a turn beside other libraries, which are installed in an environment of their own, and
## draw docs/turns.png. Then measure sessiond at scale. DATA is as docs/performance.md describes.
bench: $(VENV)/.dev $(PEERS)/.installed
	$(BIN)/python -m benchmarks.turns $(WITH_DATA) --peer-python $(PEERS)/bin/python --save $(PEERS)/turns.json
	$(PEERS)/bin/python -P benchmarks/plot.py $(PEERS)/turns.json docs/turns.png
	for name in long_thread streams idle growth scaling aging door; do \
	  $(BIN)/python -m benchmarks.$$name $(WITH_DATA) || exit 1; done

## Run programs that others wrote, unmodified, against the HTTP listener. They are installed in an
## environment of their own. Those that need npm or micromamba are skipped without it.
interop: $(VENV)/.dev $(INTEROP)/.installed
	-@$(MAKE) --silent --keep-going $(addprefix $(INTEROP)/,codex.done ai.done aichat.done)
	INTEROP=$(abspath $(INTEROP)) $(BIN)/pytest --verbose tests/interop/check_*.py $(ARGS)

## Download the multilingual embedder (471 MB), and recall across languages with it.
multilingual: $(VENV)/.dev
	$(BIN)/pytest tests/memory/across_languages.py

## Give a daemon each hard input and each limit, and see how long another client waits meanwhile.
stalls: $(VENV)/.dev
	$(BIN)/python -m benchmarks.stalls $(WITH_DATA) $(ARGS)

## Judge learning, compaction and recall on a real model. ARGS="--model ollama/llama3.2" for yours.
quality: $(VENV)/.dev
	$(BIN)/python -m benchmarks.quality $(ARGS)

## Run the browser agent's ten tasks with an oracle, two baselines and a real model. It needs Chromium.
browsing: $(VENV)/.dev
	$(BIN)/python -m benchmarks.browsing $(ARGS)

## Fuzz each parser for ten minutes. Choose with TARGETS=search, and ARGS="--minutes 1".
TARGETS ?= framing streams dialects importers search http markdown redaction documents files peers
fuzz: $(VENV)/.fuzz
	@failed=0; for target in $(TARGETS); do \
	  nice $(BIN)/python -m tests.fuzz $$target $(ARGS) || failed=1; done; exit $$failed

## Keep a sample database of a new schema.
sample: $(VENV)/.dev
	$(BIN)/python -m tests.compat.write_sample

## Record additions to the RPC methods, commands, settings and Python API.
snapshots: $(VENV)/.dev
	$(BIN)/python -m tests.compat.surfaces $(ARGS)

## Overwrite the newest schema's sample and every snapshot. Only for what was never released.
baseline: $(VENV)/.dev
	$(BIN)/python -m tests.compat.write_sample --overwrite
	$(BIN)/python -m tests.compat.surfaces --breaking

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	  "sessiond needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	@$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

# Installing leaves standard input and output alone, so that `make run` works in a pipe.
$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing sessiond into $(VENV) ..." >&2
	@$(INSTALL) --editable '.[local,embeddings,http]' </dev/null >&2
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing sessiond and its test tools into $(VENV) ..." >&2
	@$(INSTALL) --editable '.[local,embeddings,mcp,acp,http,a2a,browser,postgres,otel,dev]' </dev/null >&2
	@touch $@ $(VENV)/.run

$(VENV)/.fuzz: $(VENV)/.dev
	@$(INSTALL) --editable '.[fuzz]' </dev/null >&2
	@touch $@

$(WINDOWS)/.installed: pyproject.toml constraints.txt tests/windows/install.sh
	@echo "Installing Python and Node for Windows into $(WINDOWS) ..." >&2
	@tests/windows/install.sh $(WINDOWS) </dev/null >&2
	@touch $@

$(PEERS)/.installed: benchmarks/peers.txt
	@$(PYTHON) -m venv $(PEERS)
	@$(PEERS)/bin/python -m pip install --quiet --requirement $<
	@touch $@

$(INTEROP)/.installed: tests/interop/requirements.txt
	@$(PYTHON) -m venv $(INTEROP)
	@$(INTEROP)/bin/python -m pip install --quiet --requirement $<
	@touch $@

# Why one of these could not be installed stays in its log, and is the reason that its tests give.
NPM_INTO = npm install --ignore-scripts --no-audit --no-fund --no-update-notifier --no-package-lock --prefix
LOGGED = >$(basename $@).log 2>&1 && touch $@

$(INTEROP)/codex.done: $(INTEROP)/.installed
	$(NPM_INTO) $(basename $@) @openai/codex@0.177.4 $(LOGGED)

$(INTEROP)/ai.done: $(INTEROP)/.installed
	$(NPM_INTO) $(basename $@) ai@6.0.347 @ai-sdk/openai@3.0.141 zod@4.6.7 $(LOGGED)

$(INTEROP)/aichat.done: $(INTEROP)/.installed
	micromamba create --yes --quiet --prefix $(abspath $(basename $@)) --override-channels \
	  --channel conda-forge aichat=0.30.0 $(LOGGED)
