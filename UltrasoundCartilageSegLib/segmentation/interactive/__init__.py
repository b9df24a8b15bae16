"""Ways to segment a gland or vessel from a few marks, with no training."""
