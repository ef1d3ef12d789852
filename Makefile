# Every target installs what it needs, into .venv and .tools.
PYTHON ?= python3
UV_VERSION := 0.13.15
BIN := .venv/bin
UV := $(BIN)/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode

# Nothing here may reach a real account or report usage.
OFFLINE := env -u AWS_PROFILE -u AWS_SESSION_TOKEN AWS_ACCESS_KEY_ID=testing AWS_SECRET_ACCESS_KEY=testing \
	AWS_DEFAULT_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true SAM_CLI_TELEMETRY=0 DATAHUB_TELEMETRY_ENABLED=false

# Many tests start Hubwire as a process, which would compile the package each time where Python writes no bytecode.
COMPILE := $(BIN)/python -m compileall -q shared tests/support

.PHONY: install demo test test-slow test-datahub fuzz simulate bench lint lock

install: .venv/base.stamp

demo: .venv/base.stamp
	@$(OFFLINE) $(BIN)/python -m hubwire.testing.demo

# Without its cache of bytecode, each pytest worker would rewrite the assertions of every test and plugin again.
test: .venv/dev.stamp
	$(COMPILE)
	$(OFFLINE) PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 4 $(ARGS)

test-slow: .venv/base.stamp .venv/dev.stamp .venv/sql.stamp $(patsubst %,.tools/%.stamp,sam emulator gravitino ministack wheels actionlint)
	$(COMPILE)
	$(OFFLINE) $(BIN)/pytest -m slow --timeout 600 $(ARGS)

# Writes throwaway entities to your own DataHub, and removes them.
test-datahub: .venv/dev.stamp
	@test -n "$$DATAHUB_GMS_URL" || { echo "Set DATAHUB_GMS_URL, and DATAHUB_GMS_TOKEN if it needs one." >&2; exit 2; }
	$(OFFLINE) HUBWIRE_TEST_DATAHUB=1 $(BIN)/pytest tests/contract $(ARGS)

fuzz: .venv/dev.stamp
	$(OFFLINE) FUZZ_EXAMPLES=2000 $(BIN)/pytest --timeout 0 tests/decode/test_fuzz.py $(ARGS)

simulate: .venv/dev.stamp
	$(OFFLINE) $(BIN)/python -m tests.simulation

bench: .venv/dev.stamp
	$(COMPILE) functions benchmarks
	$(OFFLINE) $(BIN)/python -m benchmarks $(ARGS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(OFFLINE) $(BIN)/hubwire stack --check
	$(OFFLINE) $(BIN)/hubwire schema --check --reference docs/reference.md
	$(OFFLINE) $(BIN)/hubwire test
	$(OFFLINE) $(BIN)/cfn-lint template.yaml

# Pins every requirements file again, the layer to the versions that are tested. ARGS=--upgrade moves them on.
PIN := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate $(ARGS)
lock: $(UV)
	for name in $(addprefix requirements/,dev sam emulator gravitino ministack environments); do $(PIN) $$name.in -o $$name.txt || exit; done
	for name in requirements/base requirements/sql $(addprefix layers/runtime/,requirements sdk-requirements task-requirements); do \
		$(PIN) --constraint requirements/dev.txt $$name.in -o $$name.txt || exit; \
	done
	$(PIN) --no-deps --constraint requirements/dev.txt layers/runtime/daemon-requirements.in \
		-o layers/runtime/daemon-requirements.txt

$(UV):
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Hubwire needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv==$(UV_VERSION)

.venv/base.stamp .venv/dev.stamp .venv/sql.stamp: .venv/%.stamp: requirements/%.txt pyproject.toml | $(UV)
	$(INSTALL) --python .venv --requirement $< --editable .
	@touch $@

.tools/sam.stamp .tools/gravitino.stamp: .tools/%.stamp: requirements/%.txt | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python .tools/$*
	$(INSTALL) --python .tools/$* --requirement $<
	@touch $@

# These two run the built layer, whose wheels are for Lambda's Python.
.tools/emulator.stamp .tools/ministack.stamp: .tools/%.stamp: requirements/%.txt | $(UV)
	python=$$($(BIN)/python shared/hubwire/stack/find_python.py) && $(UV) venv --quiet --clear --python "$$python" .tools/$*
	$(INSTALL) --python .tools/$* --requirement $<
	@touch $@

# Checks the workflow that `hubwire init` writes. Without micromamba, put your own actionlint on the PATH.
.tools/actionlint.stamp:
	rm -rf .tools/actionlint
	command -v actionlint || micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/actionlint" --channel conda-forge actionlint
	@mkdir -p .tools && touch $@

# Tests give uv this folder in place of a package index. It serves this Python, and Lambda's.
.tools/wheels.stamp: requirements/environments.txt | $(UV)
	rm -rf .tools/wheels .tools/cache
	lambda=$$($(BIN)/python shared/hubwire/stack/find_python.py) && for python in $(BIN)/python "$$lambda"; do \
		$(BIN)/python -m pip --python "$$python" wheel --quiet --no-deps --wheel-dir .tools/wheels --requirement $< || exit; \
	done
	@touch $@
