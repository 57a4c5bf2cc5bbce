"""What the Placement API reads from the store and writes to it."""
