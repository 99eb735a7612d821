import pytest

from skytally.evaluation.api import evaluate
from skytally.params import Params
from tests.labelled import data_set, results, saved


@pytest.fixture
def no_embedder(monkeypatch):
    monkeypatch.setattr("skytally.evaluation.api.Backends", lambda _: pytest.fail("a model loaded"))


@pytest.fixture
def no_plots(monkeypatch):
    """They take most of the time that an `out` folder costs."""
    monkeypatch.setattr("skytally.evaluation.plots.write_plots", lambda *_: None)


@pytest.fixture
def score(tmp_path, no_embedder):
    """Evaluates lists of objects, one list for each image; or whole files' contents.

    `settings` and `embed` change the `evaluate` and `embed` sections of the params.
    """

    def run(truth, found=None, *, settings=None, embed=None, **options):
        if not isinstance(truth, dict):
            truth = data_set({f"{i}.png": objects for i, objects in enumerate(truth)})
        if found is not None:
            by_image = isinstance(found, list) and all(
                isinstance(objects, list) for objects in found
            )
            content = results(found) if by_image else found
            options["predictions"] = saved(tmp_path / "found.json", content)
        params = Params(evaluate={"resamples": 20} | (settings or {}), embed=embed or {})
        return evaluate(saved(tmp_path / "truth.json", truth), params=params, **options)

    return run
