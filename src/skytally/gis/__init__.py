"""A result as what a GIS opens."""
