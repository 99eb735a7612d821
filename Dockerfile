# A Prefect worker, or a Dask worker, for a machine with an NVIDIA GPU; see docs/flows.md.
# PyPI's torch brings its own CUDA libraries, so the host needs only the driver.
FROM python:3.11-slim

# Debian withdraws old versions, so a pinned one would soon fail to install.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends git libexpat1 \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /skytally
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt ".[flows,paper]"

ENV SKYTALLY_PROJECT=/skytally HF_HOME=/skytally/runs/models DO_NOT_TRACK=1
VOLUME /skytally/runs /skytally/.dvc/cache
CMD ["prefect", "worker", "start", "--pool", "skytally-gpu", "--type", "process", "--limit", "1"]
