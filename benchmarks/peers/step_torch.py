"""Backprop in torch, at its fastest: channels last, in-place ReLU, fused AdamW.

The arguments are the model, an unused count of steps, the activation, and one of the modes "eager",
"compile" and "bf16", which is eager under autocast.
"""

import sys

import torch
from turns import CLASSES, random_batch, take_turns

import localpc

name, _, activation, mode = sys.argv[1:]
images, labels = map(torch.from_numpy, random_batch((3, 32, 32)))
images = images.contiguous(memory_format=torch.channels_last)
model = localpc.to_torch(localpc.build(name, (3, 32, 32), CLASSES, activation=activation))
model.to(memory_format=torch.channels_last)
for layer in model.modules():
    if isinstance(layer, torch.nn.ReLU):
        layer.inplace = True
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
forward = torch.compile(model) if mode == "compile" else model


def step() -> None:
    optimizer.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=mode == "bf16"):
        loss = torch.nn.functional.cross_entropy(forward(images), labels)
    loss.backward()
    optimizer.step()


take_turns(step, sum(parameter.numel() for parameter in model.parameters()))
