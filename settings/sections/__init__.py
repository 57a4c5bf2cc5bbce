"""The models of the configuration's sections. Start with ``base.Section``."""
