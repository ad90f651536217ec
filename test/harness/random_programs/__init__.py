"""Seeded random programs, meshes and shardings, and the shrinking of those that fail."""
