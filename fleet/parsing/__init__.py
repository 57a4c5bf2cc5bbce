"""Turns a fleet file into a ``Fleet``, or into an error that names the line and the cause.

Start with ``reading.read_fleet``. ``syntax`` parses the text, ``value`` checks the type of each
value, and the other modules each read one part of the file.
"""
