"""The REST APIs. ``app`` says how they fit together."""
