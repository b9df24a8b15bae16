"""Speeds of sound."""

SCANNER_SPEED_M_S = 1540.0  # what scanners assume everywhere
CARTILAGE_SPEED_M_S = 1696.0
