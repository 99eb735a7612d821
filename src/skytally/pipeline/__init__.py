"""The DVC stages, scheduled runs and Dask. Prefect itself is only in `flows/`."""
