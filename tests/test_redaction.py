import pytest

from skytally.storage import without_passwords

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
