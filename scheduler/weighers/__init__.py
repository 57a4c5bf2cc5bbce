"""Rules that rank the hosts which remain."""
