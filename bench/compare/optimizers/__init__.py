"""The optimizers, compared through the real engine."""
