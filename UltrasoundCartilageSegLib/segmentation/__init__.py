"""The model file, inference and contours."""
