"""The equation and the frozen encoding of its predictors."""
