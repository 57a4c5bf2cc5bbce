"""Mirrors what scheduling needs from Nova's databases into the store. It only reads Nova's."""
