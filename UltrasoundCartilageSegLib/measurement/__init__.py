"""Registration and distances."""
