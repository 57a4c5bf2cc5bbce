"""Answers for the operator, from the real pipeline on copies of the index. Nothing is claimed."""
