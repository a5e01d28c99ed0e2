"""Other usual forms of VGG-13, since the Meta-PCN paper does not say which it has.

localpc train --data cifar10 --preset paper --model benchmarks/vgg_forms.py:batch_norm
"""

import localpc

HEAD_WIDTH = 512


def vgg13_layers(input_shape: tuple[int, ...], classes: int) -> list:
    return [each.layer for each in localpc.build("vgg13", input_shape, classes).graph.layers()]


def batch_norm(input_shape: tuple[int, ...], classes: int) -> localpc.Graph:
    """Batch norm follows each convolution."""
    layers = []
    for layer in vgg13_layers(input_shape, classes):
        layers.append(layer)
        if isinstance(layer, localpc.Conv):
            layers.append(localpc.BatchNorm())
    return localpc.chain(input_shape, layers)


def three_dense(input_shape: tuple[int, ...], classes: int) -> localpc.Graph:
    """Three dense layers end it, which makes 13 with weights (Simonyan and Zisserman 2015)."""
    *features, output = vgg13_layers(input_shape, classes)
    hidden = [localpc.Dense(HEAD_WIDTH), localpc.ReLU()]
    return localpc.chain(input_shape, [*features, *hidden, *hidden, output])
