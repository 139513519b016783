# Training, on the CPU. docs/training.md explains each target. TRAIN_FLAGS goes to models/train/train.py.
TRAINER = build/train
TRAIN_PYTHON ?= $(TRAINER)/bin/python
TRAIN = $(TRAIN_PYTHON) models/train/train.py --tool $(dir $(EVENKEEL))examples/training-data $(TRAIN_FLAGS)

.PHONY: train-tools train fine-tune ablate
train-tools: build-packages $(TRAIN_PYTHON)
	$(CARGO) build --locked --profile $(PROFILE) --example training-data

$(TRAINER)/bin/python: models/train/requirements.txt
	@scripts/install-packages lint
	python3 -m venv --copies $(TRAINER)
	$(TRAINER)/bin/pip install --quiet -r $< || { rm -rf $(TRAINER); false; }

train: train-tools
	$(TRAIN) all

fine-tune: train-tools
	$(TRAIN) fine-tune $(VIDEOS)

ablate: train-tools
	$(TRAIN) ablate
