"""Sequence files, device sets, images, meshes and transforms."""
