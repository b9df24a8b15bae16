"""OpenIGTLink as PlusServer speaks it."""
