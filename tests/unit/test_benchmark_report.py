"""The benchmark's figures are medians with their range, and a ratio stays within its run."""

import json

from benchmarks import chart, tables
from benchmarks.measure import Measurement, Phase
from benchmarks.meters import Memory
from benchmarks.report import Report
from benchmarks.scenarios import with_baselines
from benchmarks.spread import Spread


def runs(scenario, contender, *rates):
    def measurement(rate):
        cpu = dict.fromkeys(("services", "database", "broker", "client"), 100 / rate)
        phase = Phase(4, 10, 10, rate, 5, 9, cpu)
        return Measurement(scenario, contender, 100, 1, phase, [phase], Memory(1, 1), 1)

    return list(map(measurement, rates))


def test_ratio_is_taken_within_each_run():
    report = Report(runs("default", "stock", 1, 4, 2) + runs("default", "kilonova", 100, 200, 800))
    (row,) = report.tables()["against_stock"].rows
    assert row["Placed/s"] == Spread(median=100, least=50, most=400, runs=3)


def test_scenario_brings_its_baseline_and_is_compared_with_it():
    assert [each.name for each in with_baselines(["large-group"])] == ["empty-group", "large-group"]
    report = Report(runs("large-group", "kilonova", 50) + runs("empty-group", "kilonova", 100))
    (row,) = report.tables()["against_baseline"].rows
    assert (row["Baseline"], row["CPU"].median, row["Placed/s"].median) == ("empty-group", 2, 0.5)


def test_median_and_range_are_printed_stored_and_drawn(tmp_path, capsys):
    results, path = runs("default", "kilonova", 1410, 1140, 1329), tmp_path / "results.json"
    tables.publish(Report(results).tables(), results, path)

    assert "| default | kilonova | 100 | 1 | 1,329 (1,140 to 1,410) |" in capsys.readouterr().out
    stored = json.loads(path.read_text())["tables"]["speed"][0]["Placed/s"]
    assert stored == {"median": 1329, "least": 1140, "most": 1410, "runs": 3}
    assert ">kilonova 1,329 (1,140 to 1,410)<" in chart.draw(path)
