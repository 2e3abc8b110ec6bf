"""Ordinary training programs for torchrun. Each takes a folder for its results, and --compile."""
