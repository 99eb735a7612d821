"""SigLIP, run straight from its weights."""
