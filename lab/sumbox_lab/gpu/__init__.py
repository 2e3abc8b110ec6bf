"""scripts/gpu-check: all that only a GPU can test or measure."""
