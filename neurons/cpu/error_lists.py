"""Lists of the errors of a convolution that are not zero, for products that leave the rest out.

An entry is an error, and the offset of the packed panel of numbers that it multiplies. A panel is
four registers of input channels, so that the sums for one row of a 3x3 kernel fill twelve.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurons.cpu.memory import Memory
from neurons.cpu.runtime.kernel import Floats, Indices, Kernel, blocks
from neurons.cpu.runtime.simd import (
    VECTOR_BYTES,
    at,
    lanes,
    load_part_like,
    lowest_bit,
    nonzero_lanes,
    zeros,
)
from neurons.cpu.runtime.tape import Tape
from neurons.layers import Shape

REGISTERS = 4
PANEL_BYTES = REGISTERS * VECTOR_BYTES
# Each product takes a load, so the panels that one list names must fit the first-level cache.
BLOCK = min(8192 // PANEL_BYTES, 64)  # channels in a list by pixel: one bit of a word for each
STRIP = 20480 // PANEL_BYTES  # places in a list by channel
STRIP_ROOM = STRIP + 1  # an odd stride spreads the lists over the cache


class ErrorLists(NamedTuple):
    values: NDArray[Any]
    offsets: NDArray[np.int32]
    ends: NDArray[np.int32]  # of each list


def list_by_pixel(tape: Tape, memory: Memory, dy: NDArray[Any]) -> ErrorLists:
    """A list for each image, block of channels and pixel. Pixels' lists follow with no gaps."""
    images, height, width, channels = dy.shape
    count = images * blocks(channels, BLOCK) * height * width
    lists = _room(memory, "by pixel", count, longest=BLOCK)
    tape.add(_list_by_pixel, images, dy, *lists, height * width, channels)
    return lists


def list_by_channel(tape: Tape, memory: Memory, by_pixel: ErrorLists, shape: Shape) -> ErrorLists:
    """The same errors, in a list for each strip of places and each channel.

    Places number the pixels of all the images, with two to spare after each row for the kernel's
    reach.
    """
    images, height, width, channels = shape
    strips = blocks(images * height * (width + 2), STRIP)
    lists = _room(memory, "by channel", strips * channels, longest=STRIP_ROOM)
    tape.add(_list_by_channel, strips, *by_pixel, *lists, *shape)
    return lists


def _room(memory: Memory, role: str, count: int, longest: int) -> ErrorLists:
    return ErrorLists(
        values=memory.scratch(f"errors {role}", (count * longest,)),
        offsets=memory.scratch(f"offsets {role}", (count * longest,)).view(np.int32),
        ends=memory.scratch(f"ends {role}", (count,)).view(np.int32),
    )


@Kernel
def _list_by_pixel(
    item: int, dy: Floats, values: Floats, offsets: Indices, ends: Indices,
    pixels: int, channels: int,
) -> None:  # fmt: skip
    """One image."""
    zero, across = zeros(dy, REGISTERS), -(-channels // BLOCK)
    panel = lanes(zero)
    for pixel in range(pixels):
        for block in range(across):
            errors = at(dy, (item * pixels + pixel) * channels + block * BLOCK)
            depth, waiting = min(BLOCK, channels - block * BLOCK), 0
            for c in range(0, depth, panel):
                waiting |= nonzero_lanes(load_part_like(errors, c, depth - c, zero)) << c
            first = (item * across + block) * pixels
            end = ends[first + pixel - 1] if pixel else first * BLOCK
            while waiting:
                c = lowest_bit(waiting)
                values[end], offsets[end] = errors[c], c * panel
                end += 1
                waiting &= waiting - 1
            ends[first + pixel] = end


@Kernel
def _list_by_channel(
    item: int, pixel_values: Floats, pixel_offsets: Indices, pixel_ends: Indices,
    values: Floats, offsets: Indices, ends: Indices,
    images: int, height: int, width: int, channels: int,
) -> None:  # fmt: skip
    """One strip."""
    panel, across = REGISTERS * lanes(values), -(-channels // BLOCK)
    ends = at(ends, item * channels)
    for c in range(channels):
        ends[c] = (item * channels + c) * STRIP_ROOM
    for place in range(min(STRIP, images * height * (width + 2) - item * STRIP)):
        row, column = divmod(item * STRIP + place, width + 2)
        if column >= width:
            continue
        image, pixel = row // height, row % height * width + column
        for block in range(across):
            first = (image * across + block) * height * width
            start = pixel_ends[first + pixel - 1] if pixel else first * BLOCK
            for entry in range(start, pixel_ends[first + pixel]):
                c = block * BLOCK + pixel_offsets[entry] // panel
                end = ends[c]
                values[end], offsets[end] = pixel_values[entry], place * panel
                ends[c] = end + 1
