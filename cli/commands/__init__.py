"""The commands that ask a running cloud: explain, capacity, drain and tree."""
