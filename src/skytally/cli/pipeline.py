"""The commands `stage`, `restore`, `log` and `ui`, which run in the root of a DVC project."""

import argparse
import logging
from pathlib import Path

from skytally.cli.arguments import Commands, add_command
from skytally.core.errors import TRY_LATER, InputError, StorageError

STAGES = (
    *("check", "precision", "count", "learn", "propose", "embed", "match", "evaluate", "track"),
    *("qa-source", "qa-ask", "qa-describe", "qa-curate", "qa-check", "qa-track-dataset"),
    *("qa-answer", "qa-check-answers", "qa-judge", "qa-score", "qa-track"),
)

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    stage = add_command(commands, "stage", "run one stage of dvc.yaml, as `dvc repro` does", _stage)
    stage.add_argument("name", choices=STAGES)

    summary = "list the runs that flows have kept, or fetch one"
    add = add_command(commands, "restore", summary, _restore).add_argument
    add("flow_run", nargs="?", metavar="RUN", help="a flow run's id, or a flow's name for its last")
    add("--to", type=Path, metavar="DIR", help="a new folder for its data and results")

    add_command(commands, "log", "log the runs that MLflow could not take earlier", _log)

    ui = add_command(commands, "ui", "serve MLflow's UI on this machine", _ui)
    ui.add_argument("--port", type=int, default=5000, help="default: 5000")


def _stage(args: argparse.Namespace) -> int:
    from skytally.pipeline import run_stage

    try:
        run_stage(args.name)
    except StorageError as error:
        logger.error("%s", error)
        return TRY_LATER
    return 0


def _restore(args: argparse.Namespace) -> None:
    from skytally.pipeline.kept_runs import kept_runs, restore
    from skytally.pipeline.layout import project_root

    if args.flow_run is None:
        for line in kept_runs(project_root()) or ["No run has been kept."]:
            logger.info("%s", line)
    elif args.to is None:
        raise InputError("restore needs a place; add --to DIR, a new folder")
    else:
        logger.info("Restored %s to %s", restore(project_root(), args.flow_run, args.to), args.to)


def _log(_: argparse.Namespace) -> None:
    from skytally.integrations.tracking import send_all
    from skytally.pipeline.layout import runs_folder

    if not send_all(runs_folder()):
        logger.info("No runs are waiting in %s", runs_folder())


def _ui(args: argparse.Namespace) -> None:
    from skytally.integrations.tracking import serve_ui
    from skytally.pipeline.layout import runs_folder

    serve_ui(runs_folder(), args.port)
