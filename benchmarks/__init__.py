"""Measures kilonova's scheduler beside stock Nova's. Run `python -m benchmarks --help`."""
