PYTHON_VERSION := $(shell cat .python-version)
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test test-quick lint model campplus released

# Packages are compiled to bytecode on first import, and the tests start hundreds of processes.
unexport PYTHONDONTWRITEBYTECODE

demo: $(VENV)/.demo
	$(BIN)/edgeid demo

# The workers saturate the cores, so additional BLAS threads would only spin.
PYTEST := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest
QUICK_TESTS := $(wildcard $(addprefix tests/,test_imports.py \
	bundle config diarization dsp embedding scoring serialization speakers streaming))

test: $(VENV)/.dev
	$(PYTEST) --numprocesses 3 --dist worksteal

# The runtime's unit tests, which need neither PyTorch nor the corpus.
test-quick: $(VENV)/.test
	$(PYTEST) -m 'not integration and not real_speech' $(QUICK_TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports --no-cache
	shellcheck .ci/run deploy/edgeid deploy/*.sh tools/*.sh

STAGE_CACHE ?= $(HOME)/.cache/edgeid/built-in
CORPUS = $(or $(EDGEID_CORPUS),$(error EDGEID_CORPUS is not set; see docs/figures.md))
TRAINING_FLAGS = --rooms $(CORPUS)/rooms/train --rooms $(CORPUS)/rooms/more \
	--noises $(CORPUS)/noise/train $(addprefix --calibrate-on $(CORPUS)/,dev commands moods) \
	--calibrate-on $(CHILDREN)

# A manifest of every second child in `train`, for calibration. Under their new names they also
# stay in training, which has too few children to spare.
CHILDREN = $(STAGE_CACHE)/children.csv
$(CHILDREN):
	mkdir -p $(@D)
	awk -F, 'NR == 1 { print "path,speaker" } /^train/ && $$5 ~ /^[0-9]+$$/ && $$5 < 13 && n++ % 2 \
		{ print "$(abspath $(CORPUS))/" $$1 ",child-" $$2 }' $(CORPUS)/recordings.csv > $@

# The bundle whose network `make model` keeps.
INIT ?= built-in

model: $(VENV)/.train $(CHILDREN)
	$(BIN)/edgeid-train train $(CORPUS)/train $(CORPUS)/more --unlabelled $(CORPUS)/unlabelled \
		$(TRAINING_FLAGS) --cache $(STAGE_CACHE) --init $(INIT) \
		--recipe trainer/recipes/built-in.yaml --out edgeid/bundle/built-in.edgeid

campplus: $(VENV)/.train $(CHILDREN)
	$(BIN)/edgeid-train calibrate $(ONNX) $(CORPUS)/train $(TRAINING_FLAGS) \
		--recipe trainer/recipes/campplus.yaml --out edgeid/bundle/campplus.calibration

# The calibrations of bundles that were built on the built-in models of formats 1 and 2.
released: $(VENV)/.train $(CHILDREN)
	for commit in 0e18922 633eebd; do $(BIN)/python tools/calibrate_released_model.py $$commit \
		$(CORPUS)/train $(TRAINING_FLAGS) --recipe trainer/recipes/built-in.yaml || exit; done

# Install edgeid with one extra, such as .venv/.demo. uv unpacks PyTorch far faster than pip.
$(VENV)/.%: pyproject.toml $(VENV)/pyvenv.cfg
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[$*]'
	touch $@

# Recreate a virtual environment whose interpreter is missing or has another version.
ifeq ($(filter $(PYTHON_VERSION).%,$(shell $(BIN)/python --version 2>/dev/null)),)
.PHONY: $(VENV)/pyvenv.cfg
endif
$(VENV)/pyvenv.cfg:
	@python=$$(tools/find_python.sh $(PYTHON_VERSION)) && "$$python" -m venv --clear $(VENV)
