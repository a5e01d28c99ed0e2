"""From a folder of images to a saved run, and from that to the class of a new image."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import localpc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="ten images of each class")
count = 10 if parser.parse_args().quick else 300
rng = np.random.default_rng(0)


def draw(shape: str, file: Path) -> Path:
    side = int(rng.integers(40, 80))
    left, top, right, bottom = rng.uniform(0.1, 0.2, 4) * side
    image = Image.new("L", (side, side), "white")
    getattr(ImageDraw.Draw(image), shape)((left, top, side - right, side - bottom), fill="black")
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file)
    return file


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for shape in ("ellipse", "rectangle"):
        for number in range(count):
            draw(shape, folder / "shapes" / shape / f"{number}.png")
    localpc.train(data=folder / "shapes", image_size=16, epochs=10, out=folder / "run")

    run = localpc.load(folder / "run")
    [found] = run.classify(draw("ellipse", folder / "new.png"))
    print(f"test accuracy {run.test_accuracy:.0%}; a new ellipse is taken for: {found.name}")
