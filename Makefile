PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALLED := $(VENV)/.installed
READY := $(VENV)/.ready
BENCH := $(BIN)/python tests/benchmarks
# Libraries are installed without bytecode, so Python must be free to keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint install bench bench-ptb bench-flair bench-planner bench-design english \
	bench-growth bench-tasks bench-few-labels bench-entities bench-allennlp bench-characters bench-scale bench-neighbors bench-gpu \
	bench-labels bench-release bench-treebanks bench-annotation bench-spacy \
	kills fuzz docs test-flair test-wheel test-arm test-windows no-python

demo: $(INSTALLED)
	$(BIN)/python docs/demo.py runs/demo

test: $(READY)
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(READY)

docs: $(READY)
	$(BIN)/python docs/reference.py

# Checks that are too slow, or need too much, for every change.
kills: $(READY)
	$(BENCH)/kills.py $(COUNT)

fuzz: $(READY)
	$(BIN)/python -m pip install --quiet atheris
	mkdir -p runs/fuzz
	$(BENCH)/fuzz.py -max_total_time=$(or $(SECONDS_TO_FUZZ),120) -artifact_prefix=runs/fuzz/

test-flair: .venv-flair/.ready
	.venv-flair/bin/python -m pip install --quiet --editable '.[flair]' pytest
	.venv-flair/bin/python -m pytest -q tests/adapters

test-wheel:
	PYTHON=$(PYTHON) tests/benchmarks/installed.sh

test-arm test-windows: $(INSTALLED)
	tests/benchmarks/emulated.sh $(@:test-%=%)

# An environment is also out of date if the Python that it links to has gone.
$(INSTALLED): pyproject.toml $(if $(realpath $(BIN)/python $(BIN)/python.exe),,no-python)
	$(PYTHON) .ci/environment.py $(VENV)
	$(BIN)/python .ci/install.py --editable .
	touch $@

$(READY): $(INSTALLED)
	$(BIN)/python .ci/install.py --editable '.[dev]'
	touch $@

# Benchmarks. All but the first five need ELMO_DATA: see docs/benchmarks.md.
bench: $(READY)
	$(BENCH)/speed.py

bench-gpu: $(READY)
	$(BENCH)/gpu.py

bench-growth: $(READY)
	$(BENCH)/growth.py

bench-labels: $(READY)
	$(BENCH)/many_labels.py $(TASKS)

bench-neighbors: $(READY)
	$(BENCH)/neighbors.py

bench-scale: $(READY)
	$(BENCH)/scale.py

bench-release: $(READY)
	$(BENCH)/against_release.py $(TURNS)

bench-ptb: $(READY)
	$(BENCH)/ptb.py $(MINUTES)
	$(BENCH)/plot.py

bench-flair: $(READY) .venv-flair/.ready
	$(BENCH)/against_flair.py .venv-flair/bin/python

.venv-flair/.ready:
	$(PYTHON) .ci/environment.py .venv-flair
	.venv-flair/bin/python .ci/install.py
	.venv-flair/bin/python -m pip install --quiet flair==0.15.1
	touch $@

bench-tasks: $(READY) english
	$(BENCH)/tasks.py $(TASKS)

bench-few-labels: $(READY)
	$(BIN)/python -m pip install --quiet python-crfsuite gensim transformers
	$(BENCH)/few_labels.py $(ROWS)

bench-treebanks: $(READY) english
	$(BIN)/python -m pip install --quiet ufal.udpipe
	$(BENCH)/treebanks.py $(ROWS)

bench-annotation: $(READY)
	$(BENCH)/annotation.py $(ROWS)

bench-spacy: $(READY) english
	$(BENCH)/against_spacy.py

bench-entities: $(READY) english
	$(BIN)/python -m pip install --quiet transformers
	$(BENCH)/against_bert.py

bench-allennlp: $(READY) .venv-allennlp/.ready
	$(BENCH)/against_allennlp.py .venv-allennlp/bin/python $(SIZES)

.venv-allennlp/.ready:
	$(or $(PYTHON39),python3.9) -m venv .venv-allennlp
	.venv-allennlp/bin/python -m pip install --quiet allennlp==2.10.1 'numpy<2' 'pydantic<1.9' \
		'typing_extensions<4.6' --only-binary=spacy,thinc,blis,tokenizers
	touch $@

bench-characters: $(READY)
	$(BENCH)/characters.py

bench-planner: $(READY)
	$(BENCH)/search.py planner

bench-design: $(READY)
	$(BENCH)/search.py design

# The English reference model, for task benchmarks to stand on.
english: runs/english/summary.json

runs/english/summary.json: | $(READY)
	@test -d "$(ELMO_DATA)/english" || { echo "Set ELMO_DATA to a folder with english/: see docs/benchmarks.md."; exit 1; }
	$(BIN)/elmo train "$(ELMO_DATA)"/english/*.txt.gz --out runs/english --minutes $(or $(MINUTES),30) --resume
