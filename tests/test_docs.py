"""The commands, programs and links of the README and docs/, as they are written there."""

import argparse
import re
import shlex
from itertools import dropwhile, takewhile
from pathlib import Path

import pytest
from dvc.cli.parser import get_main_parser
from PIL import Image

import skytally
from skytally.cli.main import _parser, main
from skytally.core.files import parse_yaml, read_yaml
from skytally.pipeline.tables.catalog import Request, catalog, lines_of
from tests.fakes import FakeModels, ScriptedChat
from tests.labelled import saved
from tests.rasters import UTM, on_the_ground, painted, write_polygons, write_scene

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
SKYTALLY, DVC = _parser(), get_main_parser()
PARAMS, STAGES = read_yaml(ROOT / "params.yaml"), read_yaml(ROOT / "dvc.yaml")["stages"]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.S | re.M)
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")

# These commands also run, on these pages. The rest, and any that needs a server, are only parsed.
RUN_PAGES = (
    *("tutorial", "commands", "scenes", "review", "export", "files"),
    *("evaluation", "baselines", "method", "models", "parameters", "api"),
)
RUN_COMMANDS = (
    *("detect", "propose", "review", "audit", "export"),
    *("cache", "params", "evaluate", "compare"),
)
NEEDS_A_SERVER = re.compile(r"://|openai|--profile paper|scheduler")

SQUARES = [("red", 35, 30, 10, 10), ("green", 75, 30, 10, 10), ("blue", 407, 91, 10, 10)]
SIZE = (480, 160)


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def commands_in(language, code):
    """Each command of a code block as its words, and as it is written."""
    for line in code.replace("\\\n", " ").splitlines():
        if language == "sh" or line.startswith(("$ ", "skytally ")):
            for command in line.removeprefix("$ ").split(" && "):
                words = shlex.split(command, comments=True)
                words = dropwhile(re.compile("[A-Z_]+=").match, words)
                if words := [*takewhile(lambda word: word not in (">", "|", "&"), words)]:
                    yield [Path(words[0]).name, *words[1:]], command


def commands_of(page):
    return [words for block in FENCE.findall(text_of(page)) for words, _ in commands_in(*block)]


def spans_of(page):
    return re.findall(r"`([^`]+)`", FENCE.sub("", text_of(page)))


def subcommands(parser):
    groups = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return {name: sub for group in groups for name, sub in group.choices.items()}


def options_of(parser):
    return set(parser._option_string_actions).union(*map(options_of, subcommands(parser).values()))


def check_skytally(words):
    if {"--help", "--version"} & {*words}:
        return
    args = vars(SKYTALLY.parse_args(words))
    overrides = dict(args.get("set", ()))
    if words[0] != "table":
        skytally.load_params(args.get("profile"), method=args.get("method"), overrides=overrides)
    elif args["name"]:
        request = Request(args["row"], dict(args["swap"]), overrides)
        assert [*lines_of(catalog().tables[args["name"]], request, skytally.load_params())]


def check_dvc(words):
    args = DVC.parse_args(words)
    if words[0] == "repro" or words[:2] == ["exp", "run"]:
        assert {*args.targets} <= STAGES.keys()
    overrides = dict(setting.split("=", 1) for setting in getattr(args, "set_param", ()))
    for section, _, name in (key.partition(".") for key in overrides):
        assert name in PARAMS[section] if name else section in PARAMS
    overrides = {key: parse_yaml(value) for key, value in overrides.items()}
    skytally.load_params(overrides=overrides)


def check_make(words):
    targets = re.findall(r"^([\w-]+):", text_of("Makefile"), re.M)
    assert {word for word in words if "=" not in word} <= {*targets}


def check_python(words):
    if words[0] == "-m" and words[1].startswith("benchmarks."):
        source = text_of(words[1].replace(".", "/") + ".py")
        assert all(f'"{option}"' in source for option in OPTION.findall(" ".join(words)))


CHECKS = {"skytally": check_skytally, "dvc": check_dvc, "make": check_make, "python": check_python}


@pytest.mark.parametrize("page", PAGES)
def test_commands_are_accepted(page):
    for program, *words in commands_of(page):
        if program in CHECKS:
            print(program, *words)  # so that a failure shows the command
            CHECKS[program](words)


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_options_in_the_text_exist(page):
    benchmarks = "".join(path.read_text() for path in ROOT.glob("benchmarks/*.py"))
    spans = [span.split() for span in spans_of(page)]
    # A lone option may be another program's, if the page shows it with that program.
    shown = [words for words in [*commands_of(page), *spans] if not words[0].startswith("-")]
    foreign = [words for words in shown if words[0] not in ("skytally", *subcommands(SKYTALLY))]
    known = options_of(SKYTALLY) | options_of(subcommands(DVC)["repro"])
    known |= {*OPTION.findall(f"{benchmarks} {foreign}")}
    for words in spans:
        options = {*OPTION.findall(" ".join(words))}
        if words[0] == "make":
            check_make(words[1:])
        elif words[0] == "skytally":
            command = SKYTALLY
            for word in takewhile(str.islower, words[1:]):
                if subcommands(command) and not word.startswith("-"):
                    assert word in subcommands(command), words
                    command = subcommands(command)[word]
            assert options <= options_of(command), words
        else:
            assert options <= known, words


def truth_of(image, labels):
    return {
        "images": [{"id": 1, "file_name": image, "width": SIZE[0], "height": SIZE[1]}],
        "categories": [{"id": index, "name": label} for index, label in enumerate(labels)],
        "annotations": [
            {"id": index, "image_id": 1, "category_id": index, "bbox": SQUARES[index][1:]}
            for index in range(len(labels))
        ],
    }


@pytest.fixture
def readers_folder(page, tmp_path, monkeypatch):
    """The files that the pages name, made up, and stand-ins for the models."""
    models = FakeModels(counter=ScriptedChat(['{"ship": 1}'] * 10))
    for module in ("api", "evaluation.api", "models.backends"):
        monkeypatch.setattr(f"skytally.{module}.Backends", lambda params: models)
    monkeypatch.setattr("skytally.reviewing.page.serve", lambda review, port: None)
    monkeypatch.chdir(tmp_path)
    pixels = painted(SIZE, SQUARES)
    for name in ("ortho.tif", "harbor.tif", "data/images/OSBS_029.tif", "may/a.tif", "june/a.tif"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write_scene(name, pixels, **UTM)
    for name in ("harbor.jpg", "images/a.png"):
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(name, "PNG")  # JPEG's noise would join the squares
    for name in ("port.gpkg", "wards.gpkg"):
        write_polygons(name, [on_the_ground(0, 0, *SIZE)], UTM["crs"], name=["all"])
    saved(Path("truth.json"), truth_of("ortho.tif", ["car", "boat"]))
    saved(Path("boxes.json"), truth_of("a.png", ["shelter"]))
    saved(Path("shelters.json"), truth_of("a.png", ["type 7 shelter"]))
    saved(Path("labels.json"), truth_of("a.png", ["car", "tree", "ship"]))
    Path("own.yaml").write_text("match: {vote_threshold: 0.5}")
    if "out/port" in text_of(page):
        skytally.detect("ortho.tif", classes=["car", "boat"], out="out/port")
    if "scores/old" in text_of(page):
        skytally.detect("images", classes=["car", "ship"], out="run")
        skytally.evaluate("labels.json", predictions="run/objects.json", out="scores/old")


@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in RUN_PAGES)])
def test_a_page_runs_from_top_to_bottom(page, capsys):
    names, runs = {}, 0
    for language, code in FENCE.findall(text_of(page)):
        is_plugin = "plugins.mine" in code  # tests/models/test_plugins.py runs that program
        if language == "python" and not is_plugin and not NEEDS_A_SERVER.search(code):
            exec(code, names)
            runs += 1
        for (program, *words), line in commands_in(language, code):
            is_wanted = program == "skytally" and words[0] in RUN_COMMANDS
            if is_wanted and not NEEDS_A_SERVER.search(line):
                capsys.readouterr()
                assert main(words) == 0, line
                runs += 1
                if redirected := re.search(r" > (\S+)", line):
                    Path(redirected[1]).write_text(capsys.readouterr().out)
    assert runs


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text_of(page)), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page):
    """Each relative link, as its file and its anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", FENCE.sub("", text_of(page))):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            yield ((ROOT / page).parent / name if name else ROOT / page).resolve(), anchor


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_resolve(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    linked = {path for path, _ in links_of("README.md")}
    assert [page for page in PAGES[1:] if (ROOT / page).resolve() not in linked] == []
