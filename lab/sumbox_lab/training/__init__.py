"""The training benchmark. See docs/performance.md."""
