PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
VIRTUAL_SCREEN := $(if $(filter Linux,$(shell uname)),xvfb-run --auto-servernum)

.PHONY: demo test benchmark system-libraries

demo: .venv/installed
	$(BIN)/uscartilage demo --out demo-output --overwrite

test: .venv/installed-test system-libraries
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest
	$(VIRTUAL_SCREEN) $(BIN)/pytest Testing/panel

benchmark: .venv/installed-test system-libraries
	$(BIN)/python -m Testing.benchmarks.speed
	$(VIRTUAL_SCREEN) $(BIN)/python -m Testing.benchmarks.live

system-libraries:
	@sh Testing/host/system-libraries.sh

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[studies]"
	touch $@

.venv/installed-test: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@ .venv/installed
