"""The two intermediate forms: what a model means, and the logic that computes it."""
