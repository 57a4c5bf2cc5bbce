# Each target builds its own venv. ARGS goes to the command that it runs, which for tests is pytest.
PYTHON ?= python3
ARGS ?=

TOX = .venv-test/bin/tox

.PHONY: demo test test-rest test-all docs benchmark clean

demo: .venv-demo/installed
	@.venv-demo/bin/kilonova demo $(ARGS)

test: .venv-test/installed
	@$(TOX) run -e checks -- $(ARGS)

# All that `make test` leaves out, two environments at a time.
test-rest: .venv-test/installed
	@$(TOX) run-parallel --parallel 2 --parallel-no-spinner \
		-e slow,clients,nova,differential,placement,tempest,docs

test-all: test
	@$(MAKE) --no-print-directory test-rest

# One environment of tox.ini, as in `make test-upgrade`.
test-%: .venv-test/installed
	@$(TOX) run -e $* -- $(ARGS)

docs: .venv-test/installed
	@$(TOX) run -e docs -- $(ARGS)

benchmark: .venv-benchmark/installed
	@.venv-benchmark/bin/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv-* .tox .benchmark .coverage htmlcov build dist site *.egg-info

.venv-demo/installed: PACKAGES = --editable .
.venv-test/installed: PACKAGES = tox tox-uv
.venv-benchmark/installed: PACKAGES = --editable '.[benchmark]'

.venv-%/installed: setup.cfg constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "kilonova needs Python 3.11 or newer, and $(PYTHON) is older or missing." >&2; \
		echo "Name another one: make $* PYTHON=python3.12" >&2; exit 1; }
	@echo "Installing into $(@D); only the first run does this." >&2
	@$(PYTHON) -m venv $(@D)
	@$(@D)/bin/python -m pip install --constraint constraints.txt $(PACKAGES) \
		>$(@D)/install.log 2>&1 || { tail -n 30 $(@D)/install.log >&2; exit 1; }
	@touch $@
