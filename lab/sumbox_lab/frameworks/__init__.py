"""Trains with popular frameworks, through Gloo and through the box, and compares the losses."""
