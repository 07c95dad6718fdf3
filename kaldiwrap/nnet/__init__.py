"""Neural network layers, losses and optimisers in NumPy."""
