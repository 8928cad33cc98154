"""The text index and the ranking. It is given a vocabulary and vectors, and knows nothing of a model."""
