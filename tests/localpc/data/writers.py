"""Small copies of the named data sets, in each of their layouts."""

import gzip
import pickle

import numpy as np
from PIL import Image

RNG = np.random.default_rng(0)
GREY = RNG.integers(256, size=(6, 28, 28), dtype="u1")
COLOUR = RNG.integers(256, size=(6, 3, 32, 32), dtype="u1")
LABELS = np.array([3, 1, 4, 1, 5, 9], "u1")
FINE_NAMES = [f"thing {number}" for number in range(100)]
CIFAR_10 = [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]
SPLITS = {"train": slice(4), "test": slice(4, 6)}


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def picture(path, colour, size=(8, 8), mode="RGB", **saving):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, colour).save(path, **saving)
    return path


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def write_idx(folder, suffix=".gz"):
    pack = gzip.compress if suffix else bytes
    files = {
        f"{split}-{part}-ubyte{suffix}": pack(idx(array[rows]))
        for split, rows in zip(("train", "t10k"), SPLITS.values(), strict=True)
        for part, array in (("images-idx3", GREY), ("labels-idx1", LABELS))
    }
    return written(folder, files)


def python_2_pickle(rows, key):
    """Opcode for opcode as the official files have them: text is bytes, and NumPy is old."""

    def word(text):
        return b"T" + len(text).to_bytes(4, "little") + text

    images = COLOUR[rows]
    dtype = b"cnumpy\ndtype\n" + word(b"u1") + b"K\0K\1\x87R(K\3" + word(b"|")
    dtype += b"NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85" + word(b"b") + b"\x87R"
    )
    array += b"(K\1K%cM\0\x0c\x86" % len(images) + dtype + b"\x89" + word(images.tobytes()) + b"tb"
    labels = b"](" + b"".join(b"K%c" % label for label in LABELS[rows].tolist()) + b"e"
    return b"\x80\x02}(" + word(b"data") + array + word(key) + labels + b"u."


def cifar_10_binary(root):
    records = (
        label.tobytes() + image.tobytes() for label, image in zip(LABELS, COLOUR, strict=True)
    )
    files = {f"{name}.bin": record for name, record in zip(CIFAR_10, records, strict=True)}
    return written(root / "cifar-10-batches-bin", files)


def cifar_10_pickled(root):
    files = {name: python_2_pickle([row], b"labels") for row, name in enumerate(CIFAR_10)}
    return written(root / "cifar-10-batches-py", files)


def cifar_100_binary(root):
    table = np.column_stack([LABELS + 10, LABELS, COLOUR.reshape(6, -1)])
    files = {f"{name}.bin": table[rows].tobytes() for name, rows in SPLITS.items()}
    names = {"fine_label_names.txt": "\r\n".join([*FINE_NAMES, "", ""])}
    return written(root / "cifar-100-binary", files | names)


def cifar_100_pickled(root):
    files = {name: python_2_pickle(rows, b"fine_labels") for name, rows in SPLITS.items()}
    meta = pickle.dumps({b"fine_label_names": [name.encode() for name in FINE_NAMES]}, 2)
    return written(root / "cifar-100-python", files | {"meta": meta})


def tiny_imagenet(root):
    """The ids are unsorted, and one class is grey."""
    folder = root / "tiny-imagenet-200"
    for number, (wnid, mode, colour) in enumerate([("n02", "L", 200), ("n01", "RGB", (254, 0, 0))]):
        for name in (f"train/{wnid}/images/{wnid}_0", f"val/images/val_{number}", "test/images/t"):
            picture(folder / f"{name}.JPEG", colour, (64, 64), mode)
    return written(
        folder,
        {
            "wnids.txt": "n02\nn01\n",
            "words.txt": "n00\tentity\nn01\tgoldfish, Carassius auratus\nn02\ttabby cat\n",
            "train/n01/n01_boxes.txt": "n01_0.JPEG\t0\t0\t63\t63\n",
            "val/val_annotations.txt": "val_0.JPEG\tn02\t0\t0\t9\t9\nval_1.JPEG\tn01\t0\t0\t9\t9\n",
        },
    )


def photos(folder, each=10, size=(8, 8)):
    """Cherries are red, and limes are green."""
    for number in range(each):
        picture(folder / f"cherry/{number}.png", (255 - number, number, 0), size)
        picture(folder / f"lime/{number}.png", (number, 255 - number, 0), size)
    return folder


def flowers(each=10):
    """A table's rows. Roses have the long petals."""
    rows = [["petal", "stem", "label"]]
    for number in range(each):
        rows += [[f"{9 + number / 8}", f"{number}", "rose"], [f"{-number / 4}", "1500", "bluebell"]]
    return rows


def table(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(cells) + end for cells in rows)
