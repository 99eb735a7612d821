"""The commands `stage`, `log` and `ui`, which run in the root of a DVC project."""

import argparse
import logging
from importlib import import_module

from skytally.cli.arguments import Commands, add_command
from skytally.params import load_params

STAGES = (
    *("check", "count", "propose", "embed", "match", "evaluate", "track"),
    *("qa-source", "qa-ask", "qa-describe", "qa-curate", "qa-check"),
    *("qa-answer", "qa-check-answers", "qa-judge", "qa-score", "qa-track"),
)

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    stage = add_command(commands, "stage", "run one stage of dvc.yaml, as `dvc repro` does", _stage)
    stage.add_argument("name", choices=STAGES)

    add_command(commands, "log", "log the runs that MLflow could not take earlier", _log)

    ui = add_command(commands, "ui", "serve MLflow's UI on this machine", _ui)
    ui.add_argument("--port", type=int, default=5000, help="default: 5000")


def _stage(args: argparse.Namespace) -> int:
    from skytally.stages.layout import PARAMS

    module = args.name.replace("qa-", "qa.").replace("-", "_")
    import_module(f"skytally.stages.{module}").run(load_params(file=PARAMS))
    return 0


def _log(_: argparse.Namespace) -> int:
    from skytally.stages.layout import runs_folder
    from skytally.tracking.store import send_all

    if not send_all(runs_folder()):
        logger.info("No runs are waiting in %s", runs_folder())
    return 0


def _ui(args: argparse.Namespace) -> int:
    from skytally.stages.layout import runs_folder
    from skytally.tracking.ui import serve_ui

    serve_ui(runs_folder(), args.port)
    return 0
