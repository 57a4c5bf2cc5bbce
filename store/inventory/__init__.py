"""What there is to schedule on: hosts, aggregates, provider trees and bare metal nodes.

Start with ``trees.py``, whose checks every edit of a provider passes. ``reports.py`` stores what
agents report, and ``mirror.py`` what the bridge reads from Nova.
"""
