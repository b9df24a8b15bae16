"""The parts of the Slicer module. A subpackage, since Slicer takes each file beside it for a module."""
