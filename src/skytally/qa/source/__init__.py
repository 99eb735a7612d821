"""From a data set as it is distributed to images, or tiles, and what their labels say."""

from skytally.qa.source.origin import Origin

__all__ = ["Origin"]
