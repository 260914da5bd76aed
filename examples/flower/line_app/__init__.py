"""A Flower app that fits a linear model."""
