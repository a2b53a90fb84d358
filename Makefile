PYTHON ?= python3
NEW_PYTHON ?= python3.13
VENV := .build/venv
COLLECTIONS := .build/collections
LINK := $(COLLECTIONS)/ansible_collections/gpufleet/yarn

export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/$(COLLECTIONS):$(or $(ANSIBLE_COLLECTIONS_PATH),~/.ansible/collections:/usr/share/ansible/collections)
# ansible-core 2.19 sets this off in the cryptography package at every start.
export PYTHONWARNINGS := ignore:DSA is deprecated

.PHONY: audit configure check-config dist demo test test-all test-cores test-gpu fuzz faults bench lint docs lab lab-stop oracle clean link
.PHONY: _lint-at-low-priority _test-daemons

## Audit the embedded fleet, or with INVENTORY=hosts.yml your own. ARGS go to ansible-playbook.
audit: $(VENV)/run-installed link
ifdef INVENTORY
	$(VENV)/bin/ansible-playbook -i "$(INVENTORY)" gpufleet.yarn.audit $(ARGS)
else
	$(VENV)/bin/python -m tests.lab.fleet $(ARGS)
endif

## Configure the fleet of INVENTORY. Try ARGS="--check --diff" first.
configure: $(VENV)/run-installed link
	$(VENV)/bin/ansible-playbook -i "$(or $(INVENTORY),$(error Give INVENTORY=hosts.yml))" gpufleet.yarn.configure $(ARGS)

## Check the Hadoop files in DIR, with no host.
check-config: $(VENV)/run-installed link
	$(VENV)/bin/ansible-playbook -i localhost, -c local gpufleet.yarn.check_config \
		-e "gpufleet_config_dir='$(DIR)'" $(ARGS)

## The last commit as a tarball for Galaxy or Automation Hub. It names REPOSITORY, or else the git remote origin.
dist: $(VENV)/run-installed
	$(VENV)/bin/python -m tools.build_collection --repository "$(REPOSITORY)"

## Under real Spark on YARN, a GPU fails, and heal evicts, resets, tests and returns it.
demo: $(VENV)/dev-installed link
	$(VENV)/bin/python -m tests.lab.demo

## The linters and the tests that fit in CI. Real daemons share the machine only with the linters, which give way to them.
test: $(VENV)/dev-installed link
	tools/install-system-packages
	$(VENV)/bin/pytest -m "not matrix and not long and not lab" --numprocesses 2
	$(MAKE) --no-print-directory --jobs 2 _lint-at-low-priority _test-daemons

_lint-at-low-priority:
	nice -n 19 $(MAKE) --no-print-directory lint

_test-daemons:
	$(VENV)/bin/pytest -m "not matrix and not long and not faults and lab"

## The same, the long tests, and the other Hadoop versions.
test-all: test
	$(VENV)/bin/pytest -m "matrix or long"

## The tests of what differs between Ansible's releases. Each needs a Python that it supports.
test-cores:
	tools/test-with-core $(PYTHON) 'ansible-core~=2.16.0' $(ARGS)
	tools/test-with-core $(PYTHON) 'ansible-core~=2.19.0' $(ARGS)
	tools/test-with-core $(NEW_PYTHON) 'ansible-core>=2.22' $(ARGS)

## The audit and the built-in load test on this machine's first GPU, which must be idle.
test-gpu: $(VENV)/dev-installed
	$(VENV)/bin/pytest --capture=no tests/hardware

## Every parser and editor on generated input. SEED=2 gives other input.
fuzz: $(VENV)/dev-installed
	FUZZ_SEED=$(SEED) $(VENV)/bin/pytest -s -q -m long tests/input/test_fuzzing.py

## Every kill point, and the runs with mixed faults. ARGS go to pytest.
faults: $(VENV)/dev-installed link
	$(VENV)/bin/pytest -m faults --capture=no $(ARGS)

## The benchmarks. ARGS=--help tells how to run a part.
bench: $(VENV)/dev-installed link
	tools/install-system-packages
	$(VENV)/bin/python -m tests.benchmarks $(ARGS)

## Start a real YARN cluster to play with, and stop it.
lab: $(VENV)/dev-installed link
	$(VENV)/bin/python -m tests.lab.yarn start $(ARGS)

lab-stop: $(VENV)/dev-installed
	$(VENV)/bin/python -m tests.lab.yarn stop

## Record the answers in tests/oracle anew from real Hadoop.
oracle: $(VENV)/dev-installed
	$(VENV)/bin/python -m tests.oracle.record $(ARGS)

lint: $(VENV)/dev-installed link
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check --quiet .
	$(VENV)/bin/mypy
	$(VENV)/bin/ansible-lint --offline
	tools/check-shell
	$(VENV)/bin/python -m tools.generate_docs --check

## Write the generated pages anew.
docs: $(VENV)/dev-installed
	$(VENV)/bin/python -m tools.generate_docs

clean:
	rm -rf .build gpufleet-report

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%-installed: requirements-%.txt requirements-run.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@

# Ansible finds a collection only under a path of this shape.
link:
	@mkdir -p $(dir $(LINK)) && ln -sfn ../../../.. $(LINK)
