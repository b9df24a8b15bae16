"""Tracked frames, transforms, surfaces, errors and progress."""
