"""What is stored about servers beside their placement: details, quotas, addresses and images.

Start with ``details.py``, which has the edits that need no host.
"""
