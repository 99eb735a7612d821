"""The command `cache`."""

import argparse
import logging
from collections import Counter

from pydantic import ByteSize, NonNegativeFloat, TypeAdapter

from skytally.cli.arguments import Commands, add_command
from skytally.core.errors import InputError
from skytally.core.tables import aligned

logger = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    cache = add_command(commands, "cache", "show the item cache's size, or prune it", _show)
    actions = cache.add_subparsers(metavar="[ACTION]")
    add = add_command(actions, "prune", "remove the oldest entries", _prune).add_argument
    add("--older-than", type=days, metavar="DAYS", help="remove what was written before then")
    add("--max-size", type=size, metavar="SIZE", help="remove until it fits, as in 20GB")
    add(
        "--kind",
        action="append",
        default=[],
        type=str.lower,
        help="remove only these, such as masks; may be repeated (default: all but replies)",
    )
    add("--dry-run", action="store_true", help="say what would go, and remove nothing")


def days(text: str) -> float:
    return TypeAdapter(NonNegativeFloat).validate_python(text)


def size(text: str) -> int:
    return TypeAdapter(ByteSize).validate_python(text)


def _show(_: argparse.Namespace) -> None:
    from skytally.cache import ItemCache
    from skytally.cache.upkeep import entries

    cache, counts, sizes = ItemCache(), Counter[str](), Counter[str]()
    for entry in entries(cache):
        counts[entry.kind] += 1
        sizes[entry.kind] += entry.size
    rows = [(kind, str(counts[kind]), _readable(sizes[kind])) for kind in sorted(counts)]
    total = ("total", str(counts.total()), _readable(sizes.total()))
    for line in [cache.location, *aligned([("kind", "entries", "size"), *rows, total])]:
        logger.info("%s", line)


def _prune(args: argparse.Namespace) -> None:
    from skytally.cache import ItemCache
    from skytally.cache.upkeep import entries, remove, surplus

    if args.older_than is None and args.max_size is None:
        raise InputError("cache prune needs a bound; add --older-than DAYS or --max-size SIZE")
    stored = entries(cache := ItemCache())
    if absent := sorted(set(args.kind) - {entry.kind for entry in stored}):
        logger.warning("the cache has no %s; `skytally cache` lists its kinds", ", ".join(absent))
    unwanted = list(surplus(stored, args.kind, args.older_than, args.max_size))
    if not args.dry_run:
        remove(cache, unwanted)
    freed = sum(entry.size for entry in unwanted)
    left = sum(entry.size for entry in stored) - freed
    verb = "Would remove" if args.dry_run else "Removed"
    logger.info(
        "%s %d entries, %s, leaving %s", verb, len(unwanted), *map(_readable, (freed, left))
    )
    if args.max_size is not None and left > args.max_size:
        logger.warning("that is over --max-size; replies go only with --kind replies")


def _readable(size_in_bytes: int) -> str:
    return ByteSize(size_in_bytes).human_readable(decimal=True, separator=" ")
