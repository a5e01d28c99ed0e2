"""A folder with a folder of images for each class, perhaps under `train/` and `test/`."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from localpc.data.files import Files
from localpc.data.images import common_shape, is_image, read_images
from localpc.data.own.labelled import SPLIT_NAMES, Found, Labelled, some_of, tidy


def read_image_folder(files: Files, side: int | None) -> Found:
    names = sorted(files.names)
    tops = {name.partition("/")[0].lower() for name in names if "/" in name and is_image(name)}
    # "train" is also a vehicle, so it is a split only beside another, or if it holds folders.
    nested = any(name.count("/") > 1 and name.lower().startswith("train") for name in names)
    known = {SPLIT_NAMES[top] for top in tops if top in SPLIT_NAMES}
    has_splits = "train" in known and (len(known) > 1 or (nested and len(tops) == 1))
    classes: dict[str, dict[str, str]] = defaultdict(dict)  # of each split's files
    strays = []
    for name in names:
        *folders, _ = name.split("/")
        split = SPLIT_NAMES.get(folders.pop(0).lower()) if has_splits and folders else None
        if is_image(name) and folders and (split or not has_splits):
            classes[split or "train"][name] = tidy(folders[0])
        else:
            strays.append(name)
    if "train" not in classes:
        raise ValueError(
            f"data: {files.place} has no images in class folders; arrange them as "
            "CLASS/image.png, or as train/CLASS/image.png and test/CLASS/image.png"
        )
    warn_of_strays(files.place, strays, "are no images in class folders")
    shape = common_shape(files, [name for split in classes.values() for name in split], side)
    splits = {
        split: Labelled(read_images(files, list(labels), shape), list(labels.values()))
        for split, labels in classes.items()
    }
    return Found(splits, white=255)


def warn_of_strays(place: Path, names: Sequence[str], reason: str) -> None:
    if names:
        warnings.warn(f"{place}: left out, since they {reason}: {some_of(names)}", stacklevel=1)
