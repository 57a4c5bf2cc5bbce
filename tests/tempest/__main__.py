"""Run Tempest, OpenStack's conformance suite, against `kilonova up`. A skip is no pass."""

import argparse
import itertools
import sys
import tempfile
import unittest
from pathlib import Path

import testtools
from kilonova.testing import Services

from . import cloud


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.tempest", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the tests whose names hold one of these")
    parser.add_argument("--logs", type=Path, help="a new folder, to keep every request and log in")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Services((options.logs or Path(scratch)).resolve()) as services,
    ):
        cloud.configure_tempest(services, cloud.start(services))
        tests = {
            name: test
            for name, test in included(Path(__file__).with_name("include.txt")).items()
            if any(word in name for word in options.words or [""])
        }
        problems = {}
        for class_name, names in itertools.groupby(tests, lambda name: name.rpartition(".")[0]):
            found = run_class({name: tests[name] for name in names})
            print("FAILED" if found else "ok    ", class_name, flush=True)
            problems |= found
    for name, reason in problems.items():
        print(f"\n{name}\n{reason}")
    print(f"{len(tests) - len(problems)} of {len(tests)} passed")
    return 0 if tests and not problems else 1


def included(path):
    """Return the tests that a list includes, by name, in the order of their names."""
    lines = [line for line in path.read_text().splitlines() if line and not line.startswith("#")]
    unwanted = tuple(f"{line[1:]}." for line in lines if line.startswith("-"))
    loader = unittest.TestLoader()
    suite = loader.loadTestsFromNames(line for line in lines if not line.startswith("-"))
    if loader.errors:
        sys.exit("\n".join(loader.errors))
    tests = {name_of(test): test for test in testtools.iterate_tests(suite)}
    return {name: tests[name] for name in sorted(tests) if not f"{name}.".startswith(unwanted)}


def run_class(tests):
    """Return why each test did not pass. If its class fails to start or to end, none does."""
    # Such a class is skipped without Neutron, though fixed accounts make no network anyway.
    type(next(iter(tests.values()))).create_default_network = False
    result, problems = unittest.TestResult(), {}
    unittest.TestSuite(tests.values()).run(result)
    for case, reason in result.skipped + result.errors + result.failures:
        # Before its traceback, a failure has every request that the test made.
        last = reason[max(0, reason.rfind("Traceback (most recent call last)")) :]
        problems |= dict.fromkeys([name_of(case)] if name_of(case) in tests else tests, last)
    return problems


def name_of(test):
    return test.id().partition("[")[0]


sys.exit(main())
