"""What the flows in `flows/` do, with no Prefect in it."""
