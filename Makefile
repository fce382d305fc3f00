BIN := .venv/bin
USERS_PATH := $(PATH)
export PATH := $(CURDIR)/.tools/bin:$(PATH)

# The rehearsal lab makes network namespaces, which takes root.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=CI,PLUGINS_UNDER_TEST env "PATH=$(PATH)" PYTHONDONTWRITEBYTECODE=1)
# A file's tests share their lab, so each file stays with one worker. Sorted by their number of
# tests, the slowest files would come last and leave the other workers idle.
WORKERS ?= 2
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder --durations 10

.PHONY: test setup lint demo acceptance soak bench test-current-pulumi test-real-plugins

test: lint
	$(AS_ROOT) $(PYTEST)

setup:
	@scripts/setup.sh

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

demo: setup
	$(AS_ROOT) $(BIN)/python -m tests.demo $(if $(VM),--vm)

# On real hosts, with the user's own Pulumi. It needs neither root nor `make setup`.
acceptance: $(if $(STACK),$(if $(PROJECT_DIR),,$(BIN)/okd-infra))
	$(if $(STACK),,$(error Name a new stack: make acceptance STACK=NAME [PROJECT_DIR=FOLDER]))
	@cd "$(patsubst ~/%,$(HOME)/%,$(or $(PROJECT_DIR),.))" && \
	PATH="$$PWD/$(BIN):$(USERS_PATH):$$PATH" okd-infra acceptance --stack "$(STACK)" $(OPTIONS)

$(BIN)/okd-infra:
	python3 -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .

# With the quick rehearsals, because a file's tests build on one another.
soak: setup
	$(AS_ROOT) scripts/soak-tools.sh
	$(AS_ROOT) $(PYTEST) -m 'soak or lab'

bench: setup
	$(AS_ROOT) $(BIN)/python -m tests.bench

# TESTS narrows it to some files. With PLUGINS_UNDER_TEST, it runs the real plugins too.
test-current-pulumi: setup
	engine=$$(scripts/current-pulumi.sh) && \
	$(AS_ROOT) env PULUMI_UNDER_TEST="$$engine" $(PYTEST) -m 'lab and not soak' $(TESTS)

test-real-plugins: setup
	$(if $(PLUGINS_UNDER_TEST),,scripts/real-plugins.sh)
	$(AS_ROOT) env PLUGINS_UNDER_TEST=$(abspath $(or $(PLUGINS_UNDER_TEST),.tools/real-plugins)) $(PYTEST) -m 'lab and not soak'
