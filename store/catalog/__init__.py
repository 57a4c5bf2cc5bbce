"""What the API keeps apart from servers and hosts.

Start with ``items.py``, which has the records of flavors, images and server groups. Key pairs,
credentials and the copying of Nova's flavors each have a file.
"""
