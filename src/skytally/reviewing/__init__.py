"""Correcting a result, teaching its finder, and auditing its counts."""
