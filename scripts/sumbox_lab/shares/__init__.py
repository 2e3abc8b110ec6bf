"""Measures rate policy."""
