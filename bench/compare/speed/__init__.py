"""Speed and footprint."""
