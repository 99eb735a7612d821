"""What a reader should know before trusting the scores."""

from collections.abc import Iterable, Iterator, Mapping

from skytally.qa.score.ledger import Ledger

_MOST_NAMED = 5


def cautions(ledgers: Mapping[str, Ledger]) -> Iterator[str]:
    if not ledgers:
        yield "there are no answers to score; check that the data set has pairs"
    judged = {model: one.judges for model, one in ledgers.items() if one.judges}
    if len(set(map(frozenset, judged.values()))) > 1:
        listed = (f"{model}: {', '.join(sorted(judges))}" for model, judges in judged.items())
        yield (
            f"the models have different judges ({'; '.join(listed)}), so a difference may be "
            "the judges'; judge all answers alike"
        )
    if unknown := {name for one in ledgers.values() for name in one.unknown_types}:
        yield (
            f"unknown question types ({_some(unknown)}) count as `other`: "
            "they are in the pooled accuracy, and not in the average"
        )
    if unplaced := [model for model, one in ledgers.items() if one.without_image]:
        yield (
            f"answers of {_some(unplaced)} have neither `id` nor `image`, "
            "so their figures have no intervals"
        )
    if mixed := [model for model, one in ledgers.items() if len(one.fingerprints) > 1]:
        yield (
            f"answers of {_some(mixed)} have several fingerprints, so they may be from several "
            "models; give each run its own name under `model`"
        )


def _some(names: Iterable[str]) -> str:
    listed = sorted(names)
    return ", ".join([*map(repr, listed[:_MOST_NAMED]), *["..."] * (len(listed) > _MOST_NAMED)])
