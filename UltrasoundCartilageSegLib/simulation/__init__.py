"""Synthetic anatomy, probe motion and B-mode frames."""
