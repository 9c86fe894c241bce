PYTHON ?= python3
BIN := .venv/bin
# Does nothing while the compiled form matches the source.
COMPILE := $(BIN)/python compile_modules.py
# Much of compat/ waits, so it takes more workers than cores. See compat/harness/scheduling.py.
# A build or a Spark may then get half a core, so a test has longer before it counts as hung.
WORKERS ?= 4
IN_GROUPS := -n $(WORKERS) --dist loadgroup --no-loadscope-reorder --timeout=900
# The tests start many Python processes, and each would otherwise compile its source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run compile test quick lint faults simulate planted fuzz demo bench compat mutations docs release

# A flag in ARGS brings the extra that it needs.
run: compile $(if $(findstring --http,$(ARGS)),.venv/.web) $(if $(findstring --schema-registry,$(ARGS)),.venv/.registry)
	$(BIN)/kbroker serve --data-dir ./kbroker-data $(ARGS)

compile: .venv/.codecs
	@$(COMPILE)

test: lint
	@$(COMPILE)
	$(BIN)/pytest tests -n auto $(ARGS)
	$(BIN)/pytest compat -m "not release" $(IN_GROUPS) $(ARGS)

# The subset for daily work. It needs only Python, and leaves out the tests that take longest.
quick: lint
	@$(COMPILE)
	$(BIN)/pytest tests -n auto --ignore=tests/cli --ignore=tests/cluster --ignore=tests/faults \
		--ignore=tests/simulation/test_more_seeds.py $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The crash tests, with many more seeds and kills.
faults: .venv/.dev
	@$(COMPILE)
	KBROKER_FAULT_SCALE=20 $(BIN)/pytest tests/faults compat/exactly_once compat/cluster/test_schedules.py --timeout=3600 $(ARGS)

# Simulated clusters on all cores. See docs/simulation.md.
SEEDS ?= 0:1000
simulate: .venv/.dev
	@$(COMPILE)
	$(BIN)/python -m tests.simulation --seeds $(SEEDS) $(ARGS)

# Plants each known fault in the broker, and fails unless a simulated run catches it.
planted: .venv/.dev
	@$(COMPILE)
	$(BIN)/python -m tests.simulation.planted $(ARGS)

# Each parser for ten minutes, or ARGS seconds. A failing input is left in .cache/fuzz.
fuzz: .venv/.fuzz
	for target in frames messages batches log_files journal metadata properties logins; do \
		$(BIN)/python -m tests.fuzz $$target $(or $(ARGS),600) || exit; done

demo: .venv/.demo
	@$(COMPILE)
	$(BIN)/python examples/flights_demo.py

bench: .venv/.dev
	@$(COMPILE)
	$(BIN)/python -m compat.bench $(ARGS)

# Compares kbroker, or the broker in ARGS="--bootstrap HOST:PORT", with real Kafka.
compat: .venv/.dev
	@$(COMPILE)
	$(BIN)/python -m compat $(ARGS)

# Changes each error code in kbroker in turn, and fails unless a comparison or a listed test does.
mutations: .venv/.dev
	$(BIN)/python -m compat.mutation $(ARGS)

# Runs the slow repeats that `test` leaves out, such as an install on each Python, and builds into dist/.
release: .venv/.dev
	@$(COMPILE)
	CI=true $(BIN)/pytest compat -m release $(ARGS)
	$(BIN)/python -m build

# Rewrites the pages that are generated from tables in the code.
docs: .venv/.dev
	$(BIN)/python -m tests.generated_docs

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*,compile]"
	$(BIN)/python -m compileall -q kbroker
	@touch $@
