"""The ``kilonova`` command: its arguments and its printing.

Start at ``main``. The flags are in ``arguments/``, and each command has a file in ``commands/``.
The services that the commands run are assembled in ``runtime``.
"""
