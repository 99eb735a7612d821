"""SkyTally's Prefect flows, and the services that run them on one machine."""
