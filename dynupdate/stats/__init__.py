"""Numerics on plain arrays."""
