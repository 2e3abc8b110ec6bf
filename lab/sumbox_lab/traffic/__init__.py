"""Compares the ways of sending fewer bytes, and of using both directions of a link."""
