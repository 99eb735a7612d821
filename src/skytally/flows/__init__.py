"""Prefect: the flows, their alerts, and the local servers and workers."""
