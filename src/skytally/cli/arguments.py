"""What the commands' grammars share."""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from skytally.core.errors import RUN_STOPPED, InputError
from skytally.core.files import parse_yaml
from skytally.core.storage import refuse_urls, without_passwords
from skytally.params import METHODS, PROFILES, Params, load_params

SOME_INPUTS_FAILED, INTERRUPTED = 1, 130

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"
Run = Callable[[argparse.Namespace], int | None]


class Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register("type", Path, _local_path)  # for every argument with `type=Path`

    def error(self, message: str) -> NoReturn:
        message = without_passwords(message)
        self.exit(RUN_STOPPED, f"skytally: error: {message}; see `{self.prog} --help`\n")


def add_command(commands: Commands, name: str, summary: str, run: Run | None = None) -> Parser:
    """`run` returns the exit status, or `None` for 0. A command that only holds others has none."""
    # No abbreviations: a flag added later must not break a script that shortened another.
    parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.set_defaults(run=run)
    return parser


def settings(args: argparse.Namespace, options: Mapping[str, object] = {}) -> Params:
    """Load the settings. `options` has a command's own flags by setting, `None` if not given."""
    given = {key: value for key, value in options.items() if value is not None}
    overrides = dict(args.set) | given
    return load_params(
        args.profile, method=args.method, photo=args.photo, file=args.params, overrides=overrides
    )


def add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("settings (later ones here override earlier ones)").add_argument
    add("--params", type=Path, metavar="FILE", help="a YAML file, as `skytally params` prints it")
    add("--profile", type=str.lower, choices=PROFILES, help="which models (default: laptop)")
    add(
        "--method",
        type=str.lower,
        choices=METHODS,
        help="`paper` is the published algorithm and settings; the default is our best",
    )
    add("--photo", action="store_true", help="the images are ordinary photographs")
    add_set(add)


def add_set(add: Callable[..., object]) -> None:
    add(
        "--set",
        action="append",
        default=[],
        type=_setting,
        metavar="SECTION.KEY=VALUE",
        help="change one setting; may be repeated",
    )


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace files that are not the unchanged output of an earlier run",
    )


def _local_path(text: str) -> Path:
    try:
        refuse_urls(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return Path(text)


def _setting(text: str) -> tuple[str, object]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not like propose.points_per_side=16")
    try:
        return key.strip(), parse_yaml(value)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{value!r} is not a YAML value ({error})") from error


def add_port(parser: argparse.ArgumentParser, default: int) -> None:
    parser.add_argument(
        "--port", type=_port, default=default, metavar="N", help="0 is any (default: %(default)s)"
    )


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**16:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)
