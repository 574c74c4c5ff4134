PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
READY := .venv/ready
INSTALL := $(BIN)/pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
UV_INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
UNCOMPRESSED := DIST_EXTRA_CONFIG=$(CURDIR)/.venv/wheel.cfg
# Each of the two processes has a core, so the threads of OpenBLAS and Arrow would only be in the other's way.
PYTEST_ON_TWO := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal
DEMO := out/demo
OLDEST_SPARK := 3.5.6
# The libraries are installed uncompiled, so without bytecode every process would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup install-by-uv demo test test-long test-faults test-oldest-spark mutants lint pins tuned-plan tuned-dhc-plans accuracy bench bench-large bench-nation

setup: $(READY)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 14) else "das needs Python 3.11 to 3.13. Install one, then run: make PYTHON=python3.11 $(MAKECMDGOALS)")'
	$(PYTHON) -m venv .venv

# PySpark comes as source. Its wheel is mostly jars, which it would be slow and useless to compress again.
.venv/wheel.cfg: | $(BIN)/pip
	printf '[bdist_wheel]\ncompression = stored\n' > $@

.venv/has-libraries: constraints.txt .venv/wheel.cfg
	$(UNCOMPRESSED) $(INSTALL) --no-deps --use-pep517 --requirement constraints.txt
	@touch $@

# uv takes a minute less than pip. It is not the default, since it ignores pip's settings, such as an agency's mirror.
install-by-uv: .venv/wheel.cfg
	$(INSTALL) uv
	$(UNCOMPRESSED) $(UV_INSTALL) --requirement constraints.txt
	$(UV_INSTALL) --no-build-isolation --editable '.[dev]'
	@touch .venv/has-libraries $(INSTALLED)

$(INSTALLED): pyproject.toml .venv/has-libraries
	$(INSTALL) --no-build-isolation --editable '.[dev]'
	@touch $@

# Numba does not notice that a kernel has changed if it is called from another file, so its old code is deleted.
$(READY): $(INSTALLED) $(shell grep -rl --include='*.py' '^@kernel' das)
	find das -name '*.nb[ci]' -delete
	$(BIN)/python -c 'import das.api, scipy.optimize'
	@touch $@

# These two compile once what each of the tests' processes would otherwise compile for itself.
.venv/has-kernels: $(READY)
	$(BIN)/python tests/support/kernels.py
	@touch $@

.venv/has-bytecode: $(READY)
	-$(BIN)/pytest --collect-only > /dev/null
	@touch $@

demo: setup
	rm -rf $(DEMO)
	$(BIN)/das synth output.path=$(DEMO)/input scale=0.0005
	$(BIN)/das run product=pl94_persons_tuned input.path=$(DEMO)/input output.path=$(DEMO)/release
	$(BIN)/das verify release=$(DEMO)/release
	$(BIN)/das evaluate input.path=$(DEMO)/input input.public=true release=$(DEMO)/release output.path=$(DEMO)/report

test: .venv/has-kernels .venv/has-bytecode
	$(PYTEST_ON_TWO) -m "not long"

test-long: setup
	$(BIN)/pytest -m long

test-faults: .venv/has-kernels
	$(PYTEST_ON_TWO) --every-fault tests/files/test_storage_faults.py

# Only PySpark differs from the usual environment, so it is put in front of that one.
test-oldest-spark: setup
	$(BIN)/pip install --quiet --disable-pip-version-check --upgrade --target .venv/oldest-spark pyspark==$(OLDEST_SPARK)
	PYTHONPATH=$(CURDIR)/.venv/oldest-spark SPARK_HOME=$(CURDIR)/.venv/oldest-spark/pyspark DAS_TEST_SPARK=$(OLDEST_SPARK) \
		$(BIN)/pytest --require-java -m spark

mutants: setup
	$(BIN)/python tests/mutants.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pins:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	{ head -1 constraints.txt; $(BIN)/pip freeze --all --exclude-editable --exclude pip; } > .venv/pins
	mv .venv/pins constraints.txt

# Finds the budget of pl94_persons_tuned again, from made-up data and Alaska's published tables of 2000.
tuned-plan: setup
	rm -f out/tuned.yaml
	$(BIN)/das strategy engine=local product=pl94_persons_tuned budget.rho=1.278 \
		target.product=pl94_persons target.spine=bureau2020 target.estimator=topdown target.no_more_loss=true \
		target.errors=tribal_parts/total:3 workload.tables=total,votingage,hispanic,P1,P2,P3,P4,P5,detailed \
		input.path=$(DAS_DATA)/alaska_2000 input.public=true scale=0.003 search.draws=8 output.path=out/tuned.yaml

# The same for the two tuned detailed presets, from made-up data alone.
# The input is too small to show the errors of real states, so those get no targets, and a share is set aside for them.
# Household size gets a share of its own, since the real counties and tracts err more in it than the made-up ones show.
DHC_SEARCH = strategy engine=local target.no_more_loss=true search.draws=3 scale=0.001 \
	workload.geolevels=county,tract,block_group,block
HOUSEHOLD_TABLES = total,tenure:6,size:6,type:6,tenure*age_band:6,tenure*hispanic*race:6
THEIR_CROSSES = owned*size*type,owned*age_band*type,owned*age_band*hispanic*race,owned*hispanic*race*size,hispanic*race*type
tuned-dhc-plans: setup
	rm -f out/dhc_persons.yaml out/dhc_households.yaml
	$(BIN)/das $(DHC_SEARCH) product=dhc_persons_tuned budget.rho=2.48 target.product=dhc_persons \
		search.least_shares=us:0.01,state:0.05,county:0.08 output.path=out/dhc_persons.yaml
	$(BIN)/das $(DHC_SEARCH) product=dhc_households_tuned budget.rho=3.85 target.product=dhc_households \
		search.least_shares=us:0.01,state:0.05,county:0.1,county/size:0.025,tract/size:0.11 \
		'workload.tables=$(HOUSEHOLD_TABLES),$(THEIR_CROSSES)' output.path=out/dhc_households.yaml

accuracy: setup
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.tuned
	$(BIN)/python -m benchmarks.coverage
	$(BIN)/python -m benchmarks.margins
	$(BIN)/python -m benchmarks.any_product
	$(BIN)/python -m benchmarks.dhc_accuracy
	$(BIN)/python -m benchmarks.dhc_tuned
	$(BIN)/python -m benchmarks.dhc_margins
	$(BIN)/python -m benchmarks.supplemental
	$(BIN)/python -m benchmarks.link
	$(BIN)/python -m benchmarks.groups
	$(BIN)/python -m benchmarks.groups 0.005
	$(BIN)/python -m benchmarks.findings

bench: setup
	$(BIN)/python -m benchmarks.sampler
	$(BIN)/python -m benchmarks.solvers
	$(BIN)/python -m benchmarks.job 0.01
	$(BIN)/python -m benchmarks.engines
	$(BIN)/python -m benchmarks.plans

bench-large: setup
	$(BIN)/python -m benchmarks.job 0.1
	$(BIN)/python -m benchmarks.engines 0.1
	$(BIN)/python -m benchmarks.county
	$(BIN)/python -m benchmarks.dhc
	$(BIN)/python -m benchmarks.dhc 0.01
	$(BIN)/python -m benchmarks.dhc 0.1 pl94_persons
	$(BIN)/python -m benchmarks.link 0.01
	$(BIN)/python -m benchmarks.link 0.1
	$(BIN)/python -m benchmarks.groups_speed 0.1

bench-nation: setup
	$(BIN)/python -m benchmarks.job 1 tuned gls
	$(BIN)/python -m benchmarks.dhc 1
	$(BIN)/python -m benchmarks.groups_speed 1 ddhc_a ddhc_b
