import gzip
import os
import pickle
import shutil

import numpy as np
import pytest

import localpc
from localpc.data.named.unpickling import unpickle_dict
from tests.localpc.data import writers
from tests.localpc.data.writers import COLOUR, GREY, LABELS, idx, write_idx

pytestmark = pytest.mark.filterwarnings("ignore:this copy of")


@pytest.mark.parametrize(
    ("name", "folder", "suffix"),
    [("mnist", "mnist", ".gz"), ("mnist", "MNIST/raw", ""), ("fashion-mnist", "fashion-mnist", "")],
)
def test_idx_files(tmp_path, name, folder, suffix):
    write_idx(tmp_path / folder, suffix)
    data = localpc.load_data(name, tmp_path)
    assert np.array_equal(data.train.x[:, 0], GREY[:4])
    assert data.test.y.tolist() == [5, 9]


def test_cifar_files(tmp_path):
    writers.cifar_10_binary(tmp_path)
    data = localpc.load_data("cifar10", tmp_path)
    assert np.array_equal(data.train.x, COLOUR[:5])
    assert (data.train.y.tolist(), data.classes[data.test.y[0]]) == ([3, 1, 4, 1, 5], "truck")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(idx(LABELS[:4]))[:-9], "cannot be unzipped"),
        (b"<html>Not found</html>", "cannot be unzipped"),
        (gzip.compress(idx(GREY)), "not an IDX file"),
        (gzip.compress(idx(LABELS[:4])[:-1]), "3 values, not 4"),
        (gzip.compress(idx(LABELS)), "6 labels for 4 images"),
        (gzip.compress(idx(LABELS[:4] + 10)), "the label 14"),
    ],
    ids=range(6),
)
def test_a_damaged_idx_file_is_named(tmp_path, content, message):
    write_idx(tmp_path / "mnist")
    (tmp_path / "mnist/train-labels-idx1-ubyte.gz").write_bytes(content)
    with pytest.raises(ValueError, match=f"train-labels-idx1-ubyte.gz is damaged: .*{message}"):
        localpc.load_data("mnist", tmp_path)


def test_a_damaged_cifar_file_is_named(tmp_path):
    (writers.cifar_10_binary(tmp_path) / "data_batch_2.bin").write_bytes(bytes(3000))
    with pytest.raises(ValueError, match=r"data_batch_2\.bin is damaged"):
        localpc.load_data("cifar10", tmp_path)


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist", "cifar10", "cifar100", "tiny-imagenet"])
def test_missing_data_say_where_to_get_them(tmp_path, name):
    with pytest.raises(FileNotFoundError, match=r"is missing; download .*http.*--data-dir"):
        localpc.load_data(name, tmp_path)


def test_a_half_copied_data_set_names_the_file_that_it_lacks(tmp_path):
    (writers.cifar_10_pickled(tmp_path) / "data_batch_4").unlink()
    with pytest.raises(
        FileNotFoundError, match=f"data_batch_4 is missing.* to {tmp_path}/cifar-10"
    ):
        localpc.load_data("cifar10", tmp_path)


def test_cifar_100_has_the_fine_labels_and_a_slice_says_that_it_is_one(tmp_path):
    writers.cifar_100_binary(tmp_path)
    with pytest.warns(UserWarning, match="4 training and 2 test samples.*no benchmark results"):
        data = localpc.load_data("cifar100", tmp_path)
    assert np.array_equal(data.test.x, COLOUR[4:])
    assert (data.train.y.tolist(), list(data.classes)) == ([3, 1, 4, 1], writers.FINE_NAMES)


@pytest.mark.parametrize("sorted_by_class", [False, True])
def test_tiny_imagenet(tmp_path, sorted_by_class):
    val = writers.tiny_imagenet(tmp_path) / "val"
    if sorted_by_class:
        os.renames(val / "images/val_0.JPEG", val / "n02/val_0.JPEG")
    data = localpc.load_data("tiny-imagenet", tmp_path)
    assert data.classes == ("n01 goldfish", "n02 tabby cat")
    assert (data.train.y.tolist(), data.test.y.tolist()) == ([0, 1], [1, 0])
    assert data.test.x[:, :, 9, 9].tolist() == [[200, 200, 200], [254, 0, 0]]


@pytest.mark.parametrize(
    ("lost", "message"),
    [("val/images/val_1.JPEG", "lacks val_1"), ("train/n02/images/n02_0.JPEG", "'n02'")],
)
def test_tiny_imagenet_with_a_part_lost_is_refused(tmp_path, lost, message):
    (writers.tiny_imagenet(tmp_path) / lost).unlink()
    with pytest.raises(ValueError, match=f"is damaged.*{message}"):
        localpc.load_data("tiny-imagenet", tmp_path)


@pytest.mark.parametrize(
    ("name", "official", "write", "archive"),
    [
        ("cifar10", writers.cifar_10_binary, writers.cifar_10_binary, "cifar-10-binary"),
        ("cifar10", writers.cifar_10_binary, writers.cifar_10_pickled, "cifar-10-python"),
        ("cifar100", writers.cifar_100_binary, writers.cifar_100_binary, "cifar-100-binary"),
        ("cifar100", writers.cifar_100_binary, writers.cifar_100_pickled, "cifar-100-python"),
        ("tiny-imagenet", writers.tiny_imagenet, writers.tiny_imagenet, "tiny-imagenet-200"),
    ],
)
def test_every_layout_and_its_archive_give_the_same_data(tmp_path, name, official, write, archive):
    expected = localpc.load_data(name, official(tmp_path / "a").parent).digest()
    folder, kind = write(tmp_path / "b"), "zip" if name == "tiny-imagenet" else "gztar"
    packed = shutil.make_archive(tmp_path / "c" / archive, kind, folder.parent, folder.name)
    for data_dir in (folder.parent, folder, tmp_path / "c"):
        assert localpc.load_data(name, data_dir).digest() == expected
    os.truncate(packed, 900)
    with pytest.raises(ValueError, match=f"{packed} is damaged: it is cut short"):
        localpc.load_data(name, tmp_path / "c")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_are_unpickled_as_numpy_would(protocol):
    arrays = {"bytes": GREY, "turned": GREY[0].T, "swapped": np.arange(5, dtype=">i4")}
    loaded = unpickle_dict(pickle.dumps(arrays | {"list": [np.int64(7), 8]}, protocol))
    assert all(np.array_equal(loaded[name], arrays[name]) for name in arrays)
    assert loaded["list"] == [7, 8]


def test_a_pickle_runs_no_code_and_holds_no_objects(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    file = writers.cifar_10_pickled(tmp_path) / "test_batch"
    for data, cause in [
        (MakesAFolder(), r"asks for \w+.mkdir"),
        (np.array([{}]), "array of object"),
    ]:
        file.write_bytes(pickle.dumps({"data": data, "labels": [1]}))
        with pytest.raises(ValueError, match=f"test_batch is damaged.*{cause}"):
            localpc.load_data("cifar10", tmp_path)
    assert not (tmp_path / "made").exists()
