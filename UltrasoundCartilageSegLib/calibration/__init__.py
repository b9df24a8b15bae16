"""Calibration of probe, clock, stylus and phantom, and its refinement from a scan."""
