import logging
import sys
import traceback

import pytest

import skytally
from skytally.cli.console import print_traceback
from skytally.cli.main import main
from skytally.core.errors import InputError
from skytally.core.redaction import without_passwords

SHOWN = "https://host/a.tif"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://host/a.tif?user=me@corp.com&sig=SECRET", SHOWN),
        ("https://host/a.tif?sig=SEC@RET/SECRET", SHOWN),
        ("https://host/a.tif?SECRET", SHOWN),
        ("https://host/a.tif#SECRET", SHOWN),
        ("https://me:SECRET@host/a.tif", SHOWN),
        ("https://SECRET@host/a.tif", SHOWN),
        ("https://me@corp.com:SEC/RE#T?@host/a.tif?sig=a@SECRET", SHOWN),
        ("https://host/a.tif?name=attachment; filename=a&sig=SECRET", SHOWN),
        ("https://host?me@SECRET", "https://host"),
        ("HTTPS://me:SECRET@[::1]:80/é?SECRET", "HTTPS://[::1]:80/é"),
        ("https://[bad/a?SECRET", "https://[bad/a"),
        ("'https://me:SECR", "'https://me"),
        ("postgresql://me:12/SECRET@db/runs", "postgresql://db/runs"),
        ("postgresql://me:a/b@SECRET@db/runs?password=SECRET", "postgresql://db/runs"),
        ("https://proxy/https://me:SECRET@host/a.tif", f"https://proxy/{SHOWN}"),
        ("https://host/my zones.gpkg?SECRET: gone", "https://host/my zones.gpkg: gone"),
        ("/home/https:/me:SECRET@host/a?SECRET: gone", "/home/https:/host/a: gone"),
        (r"C:\me\https:\me:SECRET@host\a?SECRET", r"C:\me\https:\host\a"),
        ("('/vsicurl/https://host/a.tif?SECRET'), so", f"('/vsicurl/{SHOWN}'), so"),
        ("/vsicurl?url=https%3A%2F%2Fhost%2Fa.tif%3FSECRET", "/vsicurl"),
        ("a.tif?SECRET, band 1: failed", "a.tif, band 1: failed"),
        ("with url: /api/runs?token=SECRET (refused)", "with url: /api/runs (refused)"),
        ('["s3://b/a?SECRET","s3://b/c?SECRET"]', '["s3://b/a","s3://b/c"]'),
    ],
)
def test_the_secrets_of_a_url_are_removed(text, expected):
    assert without_passwords(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "https://host/a@2x.tif",
        "https://host:8080/a@2x.tif: ask me@corp.com",
        "hf://owner/model@main/file.pt",
        "sqlite:////home/me@corp/mlflow.db",
        "http://127.0.0.1:5000/#/experiments/1/runs/0a1b",
        "How many cars?Or ships? Is it 3.5?No. Is it a.png? Why?x=1",
        "C:/flights/what?.png and day:/#2.png",
    ],
)
def test_other_text_is_unharmed(text):
    assert without_passwords(text) == text


def test_errors_log_records_and_tracebacks_hold_no_secret(caplog, capsys):
    url = f"{SHOWN}?SECRET"
    logging.getLogger("skytally.any.module").warning("%s: 100%% read", url)
    assert caplog.messages == [f"{SHOWN}: 100% read"]
    assert InputError(f"{url}: gone").args == (f"{SHOWN}: gone",)
    print_traceback(OSError, OSError(url), None)
    assert capsys.readouterr().err == f"OSError: {SHOWN}\n"


@pytest.mark.parametrize(
    "command",
    [
        *(f"detect a.png --classes car --out out --{name} URL" for name in ("zones", "params")),
        "detect a.png --classes car --out URL",
        "detect a.png --classes car --out out --zones /vsicurl/URL",
        "detect a.png --classes car --out out --tile-size URL",
        "detect a.png --classes car --out out --zone=URL",
        "evaluate --truth URL --counts URL",
        "qa stats URL",
        "URL",
    ],
)
def test_a_url_in_the_wrong_place_is_refused_in_one_line(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        sys.exit(main(command.replace("URL", "http://me:SECRET@127.0.0.1/a?by=a@SECRET").split()))
    (line,) = capsys.readouterr().err.splitlines()
    assert "http://127.0.0.1/a" in line
    assert "SECRET" not in line
    assert not any(tmp_path.iterdir())


def test_the_cause_of_an_error_holds_no_secret():
    url = f"{SHOWN}?sig=SECRET"
    with pytest.raises(InputError, match="host/a") as raised:
        skytally.load_params(file=url)
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))


def test_no_secret_reaches_a_folders_name_or_the_stored_settings(models, images, monkeypatch):
    monkeypatch.chdir(images)
    signed = "https://example.org/x?sig=SECRET"
    with pytest.raises(skytally.InputError, match="is a URL"):
        skytally.detect(images, classes="red", out=signed)
    params = skytally.load_params(overrides={"baseline.path": signed})
    skytally.detect(images, classes="red", params=params, out="out")
    assert "SECRET" not in (images / "out/objects.json").read_text()


def test_a_signed_url_without_its_scheme_is_refused(models, tmp_path):
    with pytest.raises(skytally.InputError, match=r"^example.org/a.tif: no such file"):
        skytally.detect("example.org/a.tif?sig=SECRET", classes="red", out=tmp_path / "out")
