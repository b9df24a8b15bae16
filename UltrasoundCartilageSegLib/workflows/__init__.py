"""Whole jobs, shared by the command line, the API and the Slicer panel."""
