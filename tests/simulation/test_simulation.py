"""Each test runs ``python -m tests.simulation``, as a seed needs a process with a fixed hash."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from tests.support.source import ROOT

from .__main__ import PLANTS
from .workload import KINDS

QUICK_SEEDS = (1, 5)
FINDINGS = {
    "leak": "still holds a claim",
    "stall": "is stuck at",
    "twice": "runs on",
    "old_copy": "runs its old copy",
    "second_agent": "A second agent was given",
    "over_quota": "past its quotas",
    "shared_cpus": "share a pinned CPU",
}
pytestmark = pytest.mark.timeout(600)


def simulate(*arguments):
    command = [sys.executable, "-m", "tests.simulation", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return done, [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="module")
def quick():
    return simulate(*QUICK_SEEDS)


def test_every_seed_comes_right(quick):
    done, outcomes = quick
    assert done.returncode == 0, (done.stderr, [each["problems"] for each in outcomes])


def test_the_seeds_meet_every_request_and_every_fault(quick):
    met = sum((Counter(each["accepted"] | each["faults"]) for each in quick[1]), Counter())
    assert set(met) == {
        *KINDS,
        *("drop", "repeat", "delay", "crash", "lost_commit", "driver_failure", "lost_host"),
        *("reshape", "cut_commit", "hung_driver", "returning_host", "second_agent"),
    }
    assert any(each["over_quota"] for each in quick[1])


def test_seed_gives_the_same_history_in_another_process(quick):
    assert simulate(QUICK_SEEDS[-1])[1] == quick[1][-1:]
    assert len({each["history"] for each in quick[1]}) == len(QUICK_SEEDS)


@pytest.mark.parametrize("plant", PLANTS)
def test_planted_fault_is_found_and_the_seed_is_printed(plant):
    """Not every seed meets every plant, and a change to the product gives a seed a new history."""
    done, outcomes = simulate(1, *range(4, 15), "--plant", plant, "--exitfirst")
    assert done.returncode == 1
    assert f"To repeat it: python -m tests.simulation {outcomes[-1]['seed']} --trace" in done.stderr
    assert any(FINDINGS[plant] in problem for problem in outcomes[-1]["problems"])
