"""Fusion of contours into surfaces, and grey volumes."""
