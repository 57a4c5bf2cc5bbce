"""The ``kilonova`` command: the only place where services are assembled."""
