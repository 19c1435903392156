"""Makes the splits and the scorer of `arbor bench table`."""
