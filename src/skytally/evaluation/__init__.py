"""Scoring a run against ground truth with EarthInstruct's metrics, and comparing two runs."""
