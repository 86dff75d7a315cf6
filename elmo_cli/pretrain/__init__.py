"""Pretraining. Axes: T tokens in a window, B rows in a batch, V vocabulary, K sampled ids, D the model's width."""
