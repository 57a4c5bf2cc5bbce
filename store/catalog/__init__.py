"""What the API keeps apart from servers and hosts: flavors, images, groups and credentials.

Start with ``items.py``.
"""
