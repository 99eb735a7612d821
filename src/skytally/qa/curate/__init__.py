"""Curation: rule checks, screening by a model, and people's decisions."""

from skytally.qa.curate.curating import curate

__all__ = ["curate"]
