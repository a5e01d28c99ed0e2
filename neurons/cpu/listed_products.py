"""The feedback and the weight gradient of a 3x3 convolution of stride 1, from listed errors.

Both work on one row of the kernel and one panel of input channels at a time. Each error then
multiplies three packed panels, one for each tap of the row, and the three sums stay in registers.
"""

from typing import Any

from numpy.typing import NDArray

from neurons.cpu.error_lists import BLOCK, PANEL_BYTES, REGISTERS, STRIP, STRIP_ROOM, ErrorLists
from neurons.cpu.matmul import fetch, pack
from neurons.cpu.runtime.kernel import Floats, Indices, Kernel, blocks, inline
from neurons.cpu.runtime.simd import (
    Vector,
    at,
    lanes,
    load_like,
    load_part_like,
    prefetch,
    stack,
    store,
    zeros,
)
from neurons.cpu.runtime.tape import Tape
from neurons.layers import Shape

ITEM_PIXELS = 512  # enough to repay packing the weights
ITEM_CHANNELS = 128  # the most output channels whose gradient one item sums
WEIGHT_VECTORS = 3 * BLOCK * REGISTERS
INPUT_VECTORS = (STRIP + 2) * REGISTERS
SUM_VECTORS = 3 * ITEM_CHANNELS * REGISTERS


def feed_back(
    tape: Tape,
    by_pixel: ErrorLists,
    weights: NDArray[Any],
    dx: NDArray[Any],
    output_shape: Shape,
    padding: tuple[int, int],
) -> None:
    images, height, width, channels = dx.shape
    panels = blocks(channels * dx.itemsize, PANEL_BYTES)
    groups = blocks(images, blocks(ITEM_PIXELS, height * width))
    geometry = (*dx.shape, *output_shape, *padding)
    tape.add(_feed_back, groups * panels, *by_pixel, weights, dx, groups, *geometry)


def weight_gradient(
    tape: Tape,
    by_channel: ErrorLists,
    x: NDArray[Any],
    gradient: NDArray[Any],
    output_shape: Shape,
    padding: tuple[int, int],
    *,
    gain: float,
    accumulate: bool,
) -> None:
    panels, outputs = blocks(x.shape[-1] * x.itemsize, PANEL_BYTES), output_shape[-1]
    share = blocks(outputs, max(blocks(outputs, ITEM_CHANNELS), blocks(tape.threads, panels)))
    items, geometry = 3 * panels * blocks(outputs, share), (*x.shape, *output_shape, *padding)
    tape.add(_gradient, items, *by_channel, x, gradient, [gain], accumulate, share, *geometry)


@Kernel
def _feed_back(
    item: int, values: Floats, offsets: Indices, ends: Indices, weights: Floats, dx: Floats,
    groups: int, images: int, height: int, width: int, channels: int,
    out_height: int, out_width: int, out_channels: int, top: int, left: int,
) -> None:  # fmt: skip
    """One panel of a group of images."""
    packed, zero = stack(dx, WEIGHT_VECTORS), zeros(dx, REGISTERS)
    panel = lanes(zero)
    panels, across = -(-channels // panel), -(-out_channels // BLOCK)
    group, c = item // panels, item % panels * panel
    first_image, end_image = images * group // groups, images * (group + 1) // groups
    for pixel in range(first_image * height * width, end_image * height * width):
        store(dx, pixel * channels + c, channels - c, zero)
    for block in range(across):
        depth = min(BLOCK, out_channels - block * BLOCK)
        for ky in range(3):
            for kx in range(3):
                corner = at(weights, ((3 * ky + kx) * channels + c) * out_channels + block * BLOCK)
                tap = at(packed, kx * BLOCK * panel)
                pack(tap, corner, 1, out_channels, depth, channels - c, zero)
            for image in range(first_image, end_image):
                first = (image * across + block) * out_height * out_width
                for oy in range(max(top - ky, 0), min(height + top - ky, out_height)):
                    row = at(dx, (image * height + oy + ky - top) * width * channels + c)
                    row_ends = at(ends, first + oy * out_width)
                    start = row_ends[-1] if oy else first * BLOCK
                    _feed_row(
                        values, offsets, start, row_ends, out_width, packed,
                        row, width, channels, channels - c, left,
                    )  # fmt: skip


@inline
def _feed_row(
    values: Floats, offsets: Indices, start: int, ends: Indices, lists: int, packed: Floats,
    row: Floats, width: int, channels: int, count: int, left: int,
) -> None:  # fmt: skip
    """Slide along a row. The sums are for the pixel `ix` and the next two."""
    c0 = c1 = c2 = zero = zeros(row, REGISTERS)
    tap = BLOCK * lanes(zero)
    for ox in range(lists + 2):
        ix = ox - left
        if ox < lists:
            end = ends[ox]
            fetch(at(row, (ix + 3) * channels), 0, 1, lanes(zero))
            if ix < 0:  # a tap on the padding need not be computed
                c1, c2 = _two_taps(values, offsets, start, end, at(packed, tap), tap, c1, c2)
            elif ix + 2 >= width:
                c0, c1 = _two_taps(values, offsets, start, end, packed, tap, c0, c1)
            else:
                c0, c1, c2 = _three_taps(values, offsets, start, end, packed, tap, c0, c1, c2)
            start = end
        if 0 <= ix < width:
            store(row, ix * channels, count, load_part_like(row, ix * channels, count, zero) + c0)
        c0, c1, c2 = c1, c2, zero


@Kernel
def _gradient(
    item: int, values: Floats, offsets: Indices, ends: Indices, x: Floats, gradient: Floats,
    gain: Floats, accumulate: int, share: int, images: int, height: int, width: int, channels: int,
    out_height: int, out_width: int, out_channels: int, top: int, left: int,
) -> None:  # fmt: skip
    """One row of the kernel, for one panel and a share of the output channels."""
    packed, sums, zero = stack(x, INPUT_VECTORS), stack(x, SUM_VECTORS), zeros(x, REGISTERS)
    panel = lanes(zero)
    panels = -(-channels // panel)
    ky, c, first = item % 3, item // 3 % panels * panel, item // (3 * panels) * share
    outputs = min(share, out_channels - first)
    for i in range(3 * outputs):
        store(sums, i * panel, panel, zero)
    for strip in range(-(-images * out_height * (out_width + 2) // STRIP)):
        _pack_strip(
            packed, strip, at(x, c), channels - c, images, height, width, channels,
            out_height, out_width, top - ky, left,
        )  # fmt: skip
        for output in range(outputs):
            which, total = strip * out_channels + first + output, at(sums, 3 * output * panel)
            ahead = (which + 3) * STRIP_ROOM  # the gaps between lists mislead the processor
            for entry in range(ahead, ahead + STRIP // 4, 16):
                prefetch(values, entry)
                prefetch(offsets, entry)
            c0, c1, c2 = _three_taps(
                values, offsets, which * STRIP_ROOM, ends[which], packed, panel,
                load_like(total, 0, zero),
                load_like(total, panel, zero),
                load_like(total, 2 * panel, zero),
            )  # fmt: skip
            store(total, 0, panel, c0)
            store(total, panel, panel, c1)
            store(total, 2 * panel, panel, c2)
    for kx in range(3):
        for lane in range(min(panel, channels - c)):
            target = at(gradient, ((3 * ky + kx) * channels + c + lane) * out_channels + first)
            for output in range(outputs):
                change = gain[0] * sums[(3 * output + kx) * panel + lane]
                target[output] = target[output] + change if accumulate else change


@inline
def _pack_strip(
    packed: Floats, strip: int, x: Floats, count: int,
    images: int, height: int, width: int, channels: int,
    out_height: int, out_width: int, top: int, left: int,
) -> None:  # fmt: skip
    """For each place, the inputs under its first tap. The next two places have the other taps'."""
    zero = zeros(x, REGISTERS)
    row, ox = divmod(strip * STRIP, out_width + 2)
    image, oy = divmod(row, out_height)
    for place in range(STRIP + 2):
        iy, ix, inputs = oy - top, ox - left, zero
        if image < images and 0 <= iy < height and 0 <= ix < width:
            pixel = (image * height + iy) * width + ix
            inputs = load_part_like(x, pixel * channels, count, zero)
        store(packed, place * lanes(zero), lanes(zero), inputs)
        ox += 1
        if ox == out_width + 2:
            oy, ox = oy + 1, 0
        if oy == out_height:
            image, oy = image + 1, 0


@inline
def _three_taps(
    values: Floats, offsets: Indices, start: int, end: int, packed: Floats, tap: int,
    c0: Vector, c1: Vector, c2: Vector,
) -> tuple[Vector, Vector, Vector]:  # fmt: skip
    for entry in range(start, end):
        error, panels = values[entry], at(packed, offsets[entry])
        c0 += error * load_like(panels, 0, c0)
        c1 += error * load_like(panels, tap, c0)
        c2 += error * load_like(panels, 2 * tap, c0)
    return c0, c1, c2


@inline
def _two_taps(
    values: Floats, offsets: Indices, start: int, end: int, packed: Floats, tap: int,
    c0: Vector, c1: Vector,
) -> tuple[Vector, Vector]:  # fmt: skip
    c0, c1, _ = _three_taps(values, offsets, start, end, packed, tap, c0, c1, c1)
    return c0, c1  # the compiler drops the third sum, which nothing reads
