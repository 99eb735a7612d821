"""The DVC stages, scheduled runs and Dask. Prefect itself is only in `skytally.flows`."""

import os
from importlib import import_module

from skytally.models.chat.allowance import STOP_ON_OUTAGE
from skytally.params import load_params
from skytally.pipeline import code, layout


def run_stage(name: str) -> None:
    """Run one stage of `dvc.yaml` in the current folder. Its function has the stage's name."""
    if name == "code":
        code.write_digests()
        return
    code.check_digest(name)
    params = load_params(file=layout.PARAMS)
    if params.precision == "auto" and name != "precision" and layout.PRECISION.exists():
        resolved = layout.PRECISION.read_text(encoding="ascii").strip()
        params = load_params(file=layout.PARAMS, overrides={"precision": resolved})
    is_late = name in ("evaluate", "track")
    module = "qa_stages" if name.startswith("qa-") else "evaluation_stages" if is_late else "stages"
    stage = getattr(import_module(f"skytally.pipeline.{module}"), name.replace("-", "_"))
    # DVC would keep the gaps that an outage leaves for good, so the stage stops, to resume later.
    os.environ[STOP_ON_OUTAGE] = "1"
    try:
        stage(params)
    finally:
        del os.environ[STOP_ON_OUTAGE]
