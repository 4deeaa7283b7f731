PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint pytest wheel model mapper-weights

demo: .venv/base
	$(BIN)/qa ask "What was her highest A1c in the past 2 years?"
	$(BIN)/qa ask "Is she still on lisinopril?"
	$(BIN)/qa ask "How has her blood pressure changed?"
	$(BIN)/qa ask "Does she have asthma?"

test:
	$(MAKE) --jobs=3 --output-sync=line wheel lint pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/dev
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

wheel:
	$(PYTHON) tests/wheel_check.py

model: .venv/dev
	$(BIN)/python -m fhirqa.qa.training.starter

mapper-weights: .venv/dev
	$(BIN)/python -m fhirqa.mapper.training

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	$(BIN)/python -m compileall -q fhirqa
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev,neural,cluster,mcp]"
	$(BIN)/python -m compileall -q fhirqa
	touch $@ .venv/base
