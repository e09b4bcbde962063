"""Measuring one target: the steps that `check`, `render` and `forecast` share."""
