"""One file for each command.

A command is an async function of the parsed arguments and the settings. It returns the exit code,
or None for success.
"""
