"""The training benchmark. See docs/training.md."""
