"""A place that is watched: each night's new images are counted, and join a series by date.

    source -> intake -> the stages, on that batch alone -> ledger -> series -> alerts

The ledger holds what each image gave, so a night's work does not grow with the archive.
"""
