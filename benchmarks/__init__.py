"""Measures kilonova beside stock Nova and Placement. Run `python -m benchmarks --help`.

Start at ``run`` for the order of a run, and at ``scenarios`` for what it measures. The other
benchmarks are modules that run alone, such as `python -m benchmarks.cloud`.
"""
