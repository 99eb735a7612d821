"""The `qa` commands, a module each."""

from skytally.cli.arguments import Commands, add_command
from skytally.cli.qa import answer, check, export, generate, judge, review, score, stats


def register(commands: Commands) -> None:
    qa = add_command(commands, "qa", "build question-answer sets, and benchmark models on them")
    actions = qa.add_subparsers(metavar="ACTION", required=True)
    for action in (generate, review, check, stats, export, answer, judge, score):
        action.register(actions)
