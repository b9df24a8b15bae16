"""Labelled frames, in the forms that labs keep them."""
