"""A test network on one machine, and the tools that run sumbox on it. See docs/testing.md."""
