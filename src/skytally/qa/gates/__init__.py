"""The checks between the steps. Each gate writes the only copy that the next step reads."""
