"""The code that the stored run of format 3 names. That holds this file's checksum, so leave it."""

from dataclasses import dataclass

import localpc


@dataclass(frozen=True)
class Centred(localpc.PC):
    share: float = 0.1

    def activity(self, site):
        return site.state - site.memory("mean", lasts="run")

    def finish(self, site):
        mean = site.memory("mean", lasts="run")
        yield mean.set(mean + self.share * (site.state - mean))


class Softplus(localpc.Activation):
    def function(self, x):
        return x.softplus()

    def derivative(self, x):
        return x.sigmoid()


class Capped(localpc.Constraint):
    def send(self, channel):
        yield channel.message.set(channel.message.clip(high=2))
