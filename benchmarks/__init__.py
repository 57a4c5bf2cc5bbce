"""Measures kilonova beside stock Nova and Placement. Run `python -m benchmarks --help`.

Start at ``run`` for the order of a run, and at ``scenarios`` for what it measures. The other
benchmarks are modules that run alone, such as `python -m benchmarks.cloud`.
"""

import os

# As the kilonova command does. Idle BLAS threads spin, and would be counted as CPU time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
