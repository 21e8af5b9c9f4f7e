import numpy as np
import pytest
from gensim.models import KeyedVectors

from nearkin import InputError, NodeVectors, NotFoundError, Vocabulary


def vectors(ids):
    nodes, rng = Vocabulary.encode(ids)[0], np.random.default_rng(0)
    return NodeVectors(
        nodes, rng.normal(size=(len(ids), 3)).astype("f") * np.float32([1e-9, 1, 1e9])
    )


@pytest.mark.parametrize("name", ["v.txt", "v.parquet"])
def test_a_file_gives_back_every_id_and_bit(tmp_path, name):
    saved = vectors(["007", "7", "1e3", "NA", 'é"#', *(f"n{number}" for number in range(5000))])
    saved.save(tmp_path / name)
    loaded = NodeVectors.load(tmp_path / name)
    assert loaded.nodes == saved.nodes
    assert np.array_equal(loaded.matrix, saved.matrix)


def test_gensim_reads_our_text_and_we_read_its(tmp_path):
    saved = vectors(["007", "7", "é"])
    saved.save(tmp_path / "ours.txt")
    theirs = KeyedVectors.load_word2vec_format(tmp_path / "ours.txt")
    assert all(np.array_equal(theirs[node], saved[node]) for node in saved.nodes)
    theirs.vectors_for_all(["é", "007", "7"]).save_word2vec_format(tmp_path / "theirs.txt")
    assert np.array_equal(NodeVectors.load(tmp_path / "theirs.txt").matrix, saved.matrix)


def test_an_id_with_a_space_is_refused_in_text_and_kept_in_parquet(tmp_path):
    saved = vectors(["New York", "Oslo"])
    with pytest.raises(InputError, match=r"'New York'.*\.parquet"):
        saved.save(tmp_path / "v.txt")
    saved.save(tmp_path / "v.parquet")
    assert list(NodeVectors.load(tmp_path / "v.parquet").nodes) == ["New York", "Oslo"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a,b\n1,2\n",
        "2 2\na 1 2\n",
        "1 2\na 1\n",
        "1 2\na 1 x\n",
        "1 1\na nan\n",
        "2 1\na 1\na 2\n",
    ],
)
@pytest.mark.parametrize("name", ["v.txt", "v.parquet"])
def test_a_file_that_holds_no_vectors_is_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="vector"):
        NodeVectors.load(tmp_path / name)


def test_an_unknown_node_is_named():
    with pytest.raises(NotFoundError, match="no node 8"):
        vectors(["7"])[8]
