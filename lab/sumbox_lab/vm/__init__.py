"""Runs the box in a virtual machine, on emulated PCI NICs."""
