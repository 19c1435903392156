"""Shows a model the curves and pictures of a dev run: in numbers, and as images if it takes any."""
