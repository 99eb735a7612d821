import pytest

from skytally.core.errors import InputError
from skytally.evaluation.mapping import TextSimilarity
from skytally.params import Params
from tests.fakes import FakeModels
from tests.labelled import data_set, slot

NWPU = [
    *("airplane", "ship", "storage_tank", "baseball_diamond", "tennis_court"),
    *("basketball_court", "ground_track_field", "harbor", "bridge", "vehicle"),
]


@pytest.fixture
def embedder(monkeypatch, no_embedder):
    models = FakeModels()
    monkeypatch.setattr("skytally.evaluation.api.Backends", lambda params: models)
    return models.embedder


def in_slots(*labels):
    return [(label, slot(index)) for index, label in enumerate(labels)]


def nwpu(*labels):
    return data_set({"a.png": in_slots(*labels)}, NWPU)


def test_open_vocabulary_joins_spellings_and_synonyms(score):
    truth = nwpu("storage_tank", "baseball_diamond", "ground_track_field")
    found = score(truth, [in_slots("Storage\xa0Tanks", "baseball field", "running track")])
    assert (found.benchmark, found.metrics["box_f1"]) == ("nwpu", 100)


def test_open_vocabulary_refuses_another_label_unless_told_what_it_is(score):
    truth, found = nwpu("vehicle", "ship"), [in_slots("car", "ship")]
    with pytest.raises(InputError, match=r"found\.json.*unknown class 'car'.*--setting"):
        score(truth, found)
    assert score(truth, found, mapping={"car": "vehicle"}).metrics["box_f1"] == 100
    assert score(truth, found, mapping={"car": None}).metrics["box_f1"] == 50
    assert score(truth, found, classes="ship").metrics["box_f1"] == 100


def test_the_vocabulary_maps_its_own_names_with_no_embedder(score):
    truth = nwpu("vehicle", "vehicle", "ship", "harbor")
    labels = in_slots("car", "truck", "boat", "pier", "soccer field", "helicopter")
    found = score(truth, [labels], setting="open-ended")
    assert (found.metrics["box_f1"], found.metrics["count_f1"]) == (100, 100)
    assert found.left_out == {"helicopter": 1, "soccer field": 1}


def test_open_subclass_scores_only_the_parents_classes(score):
    truth = nwpu("tennis_court", "ship", "basketball_court")
    found = score(truth, [in_slots("tennis court", "boat")], subclass="sports grounds")
    assert list(found.per_class) == ["tennis_court", "basketball_court"]
    assert (found.metrics["box_f1"], found.left_out) == (50, {"boat": 1})


def test_with_no_benchmark_the_vocabulary_knows_a_parents_classes(score):
    objects = in_slots("car", "bus", "dam")
    assert list(score([objects], [objects], subclass="vehicle").per_class) == ["bus", "car"]


def test_text_similarity_maps_the_rest_through_the_cache(score, embedder):
    truth, found = [in_slots("ship", "red")], [in_slots("blue thing", "gazebo")]
    first = score(truth, found, setting="open-ended")
    assert first.mapping == {"blue thing": "ship", "gazebo": None}
    assert "an image of a gazebo" in embedder.texts
    embedder.texts.clear()
    strict = score(truth, found, setting="open-ended", settings={"label_similarity": 1})
    assert (strict.mapping["blue thing"], embedder.texts) == (None, [])


@pytest.mark.parametrize(
    ("embed", "threshold"),
    [
        ({"model": "google/siglip-base-patch16-224"}, 0.93),
        ({}, 0.95),
        ({"backend": "open_clip", "checkpoint": "hf://Zilun/GeoRSCLIP/a.pt"}, 0.95),
    ],
)
def test_each_embedder_has_its_own_threshold(embed, threshold):
    assert TextSimilarity(Params(embed=embed), FakeModels).threshold == threshold


@pytest.mark.parametrize(
    ("embed", "warned"),
    [
        ({}, False),
        ({"backend": "open_clip", "checkpoint": "ckpt/RS5M_ViT-L-14.pt"}, False),
        ({"model": "someone/clip"}, True),
    ],
)
def test_an_embedder_with_no_threshold_is_warned_of(score, embedder, caplog, embed, warned):
    score([in_slots("ship")], [in_slots("blue")], setting="open-ended", embed=embed)
    assert ("evaluate.label_similarity" in caplog.text) == warned


def test_a_mapping_file_goes_before_the_params_and_they_before_the_rest(score, tmp_path):
    (tmp_path / "m.yaml").write_text("Cars: ship\n747: airplane\n")
    found = score(
        nwpu("ship"),
        [in_slots("car", "truck", "747")],
        setting="open-ended",
        mapping=tmp_path / "m.yaml",
        settings={"mapping": {"car": "bridge", "truck": None}},
    )
    assert found.mapping == {"747": "airplane", "car": "ship", "truck": None}


def test_the_saved_mapping_reads_back_whatever_the_labels(score, embedder, no_plots, tmp_path):
    labels = in_slots("blue: #1", "null", 'a "b" \\', "Blue: #1", "1e3", "船\x85\n船")
    truth = [in_slots("ship", "red")]
    first = score(truth, [labels], setting="open-ended", out=tmp_path / "out")
    assert score(truth, [labels], mapping=tmp_path / "out/mapping.yaml").mapping == first.mapping


def test_a_users_benchmark_adds_spellings_groups_and_classes(score, tmp_path):
    (tmp_path / "b.yaml").write_text(
        "classes: [ship, pier, dam]\nspellings: {ship: [Schiff]}\nnovel: [pier]"
    )
    found = score(
        [in_slots("ship", "pier")], [in_slots("schiff", "dam")], benchmark=tmp_path / "b.yaml"
    )
    assert {name: means["box_f1"] for name, means in found.groups.items()} == {
        "base": 100,
        "novel": 0,
    }
    assert found.per_class["dam"]["box_fp"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mapping": {"car": "lorry"}}, "'lorry', which is not a class"),
        ({"mapping": {"car": "ship", "cars": None}}, "stands twice"),
        ({"mapping": {"car": ["ship"]}}, "not a label mapping"),
        ({"classes": "shp"}, "no class 'shp'"),
        ({"classes": "bridge"}, "no object of the classes to score"),
        ({"setting": "closed"}, "no setting"),
        ({"setting": "open_subclass"}, "needs the parent class"),
        ({"setting": "open-ended", "subclass": "vessel"}, "leave one of them out"),
        ({"subclass": "cutlery"}, "kind of 'cutlery'"),
        ({"benchmark": "xbd"}, "none of the truth's classes"),
    ],
)
def test_a_scope_that_cannot_be_meant_is_refused(score, options, cause):
    with pytest.raises(InputError, match=cause):
        score(nwpu("ship"), [in_slots("ship")], **options)
