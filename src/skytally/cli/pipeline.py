"""The commands that make a project, and those that run in its root."""

import argparse
import logging
import shlex
from pathlib import Path

from skytally.cli.arguments import SOME_INPUTS_FAILED, Commands, add_command, add_set
from skytally.core.errors import TRY_LATER, InputError, StorageError

STAGES = (
    "code",
    *("check", "precision", "count", "learn", "propose", "embed", "match", "evaluate", "track"),
    *("qa-source", "qa-ask", "qa-describe", "qa-curate", "qa-check", "qa-track-dataset"),
    *("qa-answer", "qa-check-answers", "qa-judge", "qa-score", "qa-track"),
)
_NEXT_STEPS = """\
Made a project. Next:
  cd {}
  skytally data import IMAGES --classes "ship, pier"
  dvc repro track                 # counts them; open results/match/report.html
  skytally up                     # counts what is new in data/ each night
Settings, zones and alerts are in params.yaml, and the source and schedule in prefect.yaml."""

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    add = add_command(commands, "init", "make a project of your own", _init).add_argument
    add("folder", type=Path, metavar="DIR", help="a new folder, or a project after an upgrade")
    add("--overwrite", action="store_true", help="renew dvc.yaml, flows/ and prefect.toml")

    add = add_command(commands, "up", "start Prefect, its workers and MLflow", _up).add_argument
    add("--prefect-port", type=int, default=4200, metavar="N", help="default: 4200")
    add("--mlflow-port", type=int, default=5000, metavar="N", help="default: 5000")
    add_command(commands, "down", "stop what `up` started, and keep all data", _down)

    stage = add_command(commands, "stage", "run one stage of dvc.yaml, as `dvc repro` does", _stage)
    stage.add_argument("name", choices=STAGES)

    table = add_command(commands, "table", "make a results table of either paper", _table)
    add = table.add_argument
    add("name", nargs="?", metavar="NAME", help="such as instructsam-1; with none, they are listed")
    add("--row", action="append", default=[], metavar="NAME", help="only this row; may be repeated")
    add(
        "--swap",
        action="append",
        default=[],
        type=_swap,
        metavar="PART=OTHER",
        help="use another model, as in georsclip=siglip2; may be repeated",
    )
    add_set(add)
    add("--dry-run", action="store_true", help="say what it lacks and would cost, and run nothing")
    add("--json", action="store_true", help="print one JSON object in place of the table")

    summary = "list the runs that flows have kept, or fetch one"
    add = add_command(commands, "restore", summary, _restore).add_argument
    add("flow_run", nargs="?", metavar="RUN", help="a flow run's id, or a flow's name for its last")
    add("--to", type=Path, metavar="DIR", help="a new folder for its data and results")

    add_command(commands, "log", "log the runs that MLflow could not take earlier", _log)

    ui = add_command(commands, "ui", "serve MLflow's UI on this machine", _ui)
    ui.add_argument("--port", type=int, default=5000, help="default: 5000")


def _init(args: argparse.Namespace) -> None:
    from skytally.core.storage import refuse_urls
    from skytally.pipeline.project import init

    refuse_urls(args.folder)
    if not init(args.folder, args.overwrite):
        logger.info("%s now uses this SkyTally. Run `dvc repro` there.", args.folder)
        return
    for line in _NEXT_STEPS.format(shlex.quote(str(args.folder))).splitlines():
        logger.info("%s", line)


def _up(args: argparse.Namespace) -> None:
    from skytally.flows.services import up

    up(args.prefect_port, args.mlflow_port)


def _down(_: argparse.Namespace) -> None:
    from skytally.flows.services import down

    down()


def _stage(args: argparse.Namespace) -> int:
    from skytally.pipeline import run_stage

    try:
        run_stage(args.name)
    except StorageError as error:
        logger.error("%s", error)
        return TRY_LATER
    return 0


def _table(args: argparse.Namespace) -> int:
    from skytally.pipeline.tables import list_tables, make_table
    from skytally.pipeline.tables.catalog import Request

    if args.name is None:
        list_tables()
        return 0
    request = Request(args.row, dict(args.swap), dict(args.set))
    return SOME_INPUTS_FAILED if make_table(args.name, request, args.dry_run, args.json) else 0


def _swap(text: str) -> tuple[str, str]:
    part, _, other = (word.strip() for word in text.partition("="))
    if not (part and other):
        raise argparse.ArgumentTypeError(f"{text!r} is not like georsclip=siglip2")
    return part.lower(), other


def _restore(args: argparse.Namespace) -> None:
    from skytally.core.files import project_root
    from skytally.pipeline.kept_runs import kept_runs, restore

    if args.flow_run is None:
        for line in kept_runs(project_root()) or ["No run has been kept."]:
            logger.info("%s", line)
    elif args.to is None:
        raise InputError("restore needs a place; add --to DIR, a new folder")
    else:
        logger.info("Restored %s to %s", restore(project_root(), args.flow_run, args.to), args.to)


def _log(_: argparse.Namespace) -> None:
    from skytally.core.files import runs_folder
    from skytally.integrations.tracking import send_all

    if not send_all(runs_folder()):
        logger.info("No runs are waiting in %s", runs_folder())


def _ui(args: argparse.Namespace) -> None:
    from skytally.core.files import runs_folder
    from skytally.integrations.tracking import serve_ui

    serve_ui(runs_folder(), args.port)
