"""Rules that remove hosts. Each states its rule and its reason, and nothing else."""
