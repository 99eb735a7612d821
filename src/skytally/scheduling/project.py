"""Which project a flow runs for, and with which settings."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path

import skytally
from skytally.errors import InputError
from skytally.params import Params, load_params
from skytally.stages.layout import PARAMS

PACKAGE = Path(skytally.__file__).parent

logger = logging.getLogger(__name__)


def find_project() -> Path:
    """`SKYTALLY_PROJECT`, or else the current folder or the checkout that is installed."""
    named = os.environ.get("SKYTALLY_PROJECT")
    places = [Path(named)] if named else [Path.cwd(), PACKAGE.parents[1]]
    for place in places:
        if (place / "dvc.yaml").is_file():
            return place.resolve()
    raise InputError(f"{places[0]}: has no dvc.yaml; set SKYTALLY_PROJECT to SkyTally's folder")


def enter_project() -> dict[str, str]:
    """The pull step of `prefect.yaml`, since a process worker starts in a temporary folder."""
    os.chdir(project := find_project())
    return {"directory": str(project)}


def run_params(
    project: Path, profile: str | None, method: str | None, overrides: Mapping[str, object] | None
) -> Params:
    """`precision` is resolved here, once, so that every stage and Dask worker has the same."""
    from skytally.models.hardware import Hardware

    params = load_params(profile, method=method, file=project / PARAMS, overrides=overrides)
    hardware = Hardware.choose(params.precision)
    logger.info("Device: %s, in %s", hardware.device, hardware.precision)
    return params.model_copy(update={"precision": hardware.precision})
