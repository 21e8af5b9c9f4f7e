"""Search with a real sentence encoder, which is downloaded from the Hugging Face hub."""

import os
import shutil
import socket
import subprocess
import sys
from functools import cache

import numpy as np
import onnx
import pandas as pd
import pytest
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper

import nearkin
from command_runner import runner
from nearkin import Equal, InputError
from nearkin.data.updates import ItemChange
from nearkin.features.meaning import MeaningSimilarity
from nearkin.pipeline.preparing import prepare
from nearkin.query.candidate_set import CandidateSet
from nearkin.query.request import Request
from nearkin.text.encoder import SentenceEncoder
from updates import Following

ENCODER = "Xenova/all-MiniLM-L6-v2"
TITLES = {
    "p1": "Three-seat leather sofa",
    "p2": "Garden hose, 20 m",
    "p3": "Green tea",
    "p4": "Wool pouch",
    "p5": "Dog lead",
    "p6": "Green tea with jasmine",
}
LOG = pd.DataFrame({"user": [*"aabbcc"], "item": list(TITLES)})
ITEMS = pd.DataFrame({"item": list(TITLES), "title": list(TITLES.values()), "price": range(6)})


@cache
def model():
    return nearkin.train(LOG, "popular", items=ITEMS, text_encoder=ENCODER, threads=1)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "encoder").mkdir()
    for file in "tokenizer.json", "onnx/model_quantized.onnx":
        shutil.copy(hf_hub_download(ENCODER, file), tmp_path / "encoder")
    return tmp_path / "encoder"


@pytest.fixture
def encoded(monkeypatch):
    """The items' texts that the encoder is given."""
    texts = []
    of_item = SentenceEncoder.of_item

    def noting(encoder, text):
        texts.append(text)
        return of_item(encoder, text)

    monkeypatch.setattr(SentenceEncoder, "of_item", noting)
    return texts


def test_other_words_find_an_item_and_an_exact_title_stays_first():
    assert model().recommend(query="couch").items[0] == "p1"
    assert model().recommend(query="puppy leash").items[0] == "p5"
    assert model().recommend(query="green tea").items[:2] == ["p3", "p6"]
    assert model().recommend(query="tea", filter=Equal("price", 5)).items == ["p6"]
    assert model().recommend(query="?!").items == []


def test_a_version_holds_its_encoder_and_encodes_upserts(folder, tmp_path):
    trained = nearkin.train(LOG, "popular", items=ITEMS, text_encoder=folder, threads=1)
    nearkin.save(trained, tmp_path / "store")
    shutil.rmtree(folder)
    live = Following(nearkin.load(tmp_path / "store"), tmp_path)
    assert live.recommend(query="couch") == model().recommend(query="couch")
    live.log.upsert([ItemChange("p1", {"title": "Mountain bicycle"})])
    live.log.upsert([ItemChange("p7", {"title": "Velvet sofa"})])
    assert live.recommend(query="bike").items[0] == "p1"
    assert live.recommend(query="couch").items[0] == "p7"


def test_a_retrain_encodes_only_the_texts_that_changed(tmp_path, monkeypatch, capsys, encoded):
    monkeypatch.chdir(tmp_path)
    LOG.to_csv("log.csv", index=False)
    train = f"train log.csv --items items.csv --method popular --text-encoder {ENCODER}".split()

    def run(*arguments):
        encoded.clear()
        runner(capsys)(*arguments)
        return set(encoded) & {*TITLES.values(), "Kettle", "Teapot"}

    ITEMS.to_csv("items.csv", index=False)
    assert run(*train) == set(TITLES.values())
    run("upsert", "p7", "--set", "title=Teapot")
    ITEMS.replace("Wool pouch", "Kettle").to_csv("items.csv", index=False)
    assert run(*train, "--force") == {"Kettle", "Teapot"}
    assert run("recommend", "--query", "tea") == set()


def test_the_rankers_feature_knows_what_is_alike_also_of_an_upserted_item(tmp_path):
    live = Following(model(), tmp_path)
    live.log.upsert([ItemChange("p7", {"title": "Oolong tea"})])
    recommender = live.recommender
    feature = MeaningSimilarity.fit(model().trained.graph)
    anonymous = recommender.state.user_state(None)
    query = prepare(recommender.shelves, Request(history=["p3"]), anonymous).query
    candidates = CandidateSet(query, recommender.items.rows(["p1", "p6", "p7"]))
    sofa, *teas = feature.compute(candidates)[0]
    assert min(teas) > sofa + 0.3
    cosines = feature.cosines(query.space, recommender.items.rows(["p7"]))
    assert set(recommender.items.ids(np.argsort(-cosines)[:3])) == {"p3", "p6", "p7"}


def classifier():
    given = helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, None])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, None])
    node = helper.make_node("Cast", ["input_ids"], ["logits"], to=TensorProto.FLOAT)
    graph = helper.make_graph([node], "classifier", [given], [logits])
    return helper.make_model(
        graph, ir_version=8, opset_imports=[onnx.OperatorSetIdProto(version=17)]
    )


@pytest.mark.parametrize(
    ("file", "contents", "cause"),
    [
        ("tokenizer.json", None, "has no file tokenizer.json"),
        ("tokenizer.json", b"{", "cannot be run"),
        ("model_quantized.onnx", None, "has no file onnx/model.onnx"),
        ("model_quantized.onnx", b"not a graph", "cannot be run"),
        ("model_quantized.onnx", classifier().SerializeToString(), "gives no vectors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_sentence_encoder_is_refused_before_the_log_is_read(
    folder, file, contents, cause
):
    (folder / file).unlink()
    if contents is not None:
        (folder / file).write_bytes(contents)
    with pytest.raises(InputError, match=f"{folder} is no sentence encoder.*{cause}"):
        nearkin.train("absent.csv", text_encoder=folder)


@pytest.mark.parametrize("name", ["Xenova/no-such-encoder", "./no/such/folder"])
def test_a_missing_encoder_is_refused_by_name(name):
    with pytest.raises(InputError, match=f"{name} is no folder"):
        nearkin.train("absent.csv", text_encoder=name)


def test_a_hub_out_of_reach_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "NO_PROXY": "127.0.0.1",
        }
        done = subprocess.run(
            [sys.executable, "-m", "nearkin", "train", "absent.csv", "--text-encoder", ENCODER],
            env=os.environ | hub | {"HF_HOME": str(tmp_path)},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 2
    assert f"{ENCODER} is no folder, and the Hugging Face hub" in done.stderr


def test_an_encoder_needs_a_table():
    with pytest.raises(InputError, match="Give a table of them with --items"):
        nearkin.train(LOG, "popular", text_encoder=ENCODER)
