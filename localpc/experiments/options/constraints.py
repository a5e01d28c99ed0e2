"""The options of a run that constrain it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from localpc.training.choices import option
from neurons.checks import one_of, share
from schedules.audit.report import LEVELS
from schedules.constraints.base import Constraint
from schedules.constraints.cells import Dale, Online, OnOffErrors
from schedules.constraints.feedback import FEEDBACKS, KolenPollack
from schedules.constraints.messages import Delay, MessageLoss, Noise, SendOnDelta
from schedules.constraints.rounding import FewBitMessages, FewBitWeights

PANEL = "Constraints"


@dataclass(frozen=True, kw_only=True)
class ConstraintOptions:
    locality: str = option(PANEL, "The audit level that is demanded", "module", LEVELS)
    feedback: str = option(PANEL, "The weights that errors return through", "transpose", FEEDBACKS)
    dale: float | None = option(PANEL, "Dale's law, with this share of excitatory units")
    on_off: bool = option(PANEL, "Keep each error as two non-negative rates", False)
    delay: int | None = option(PANEL, "Deliver each message this many messages late")
    message_loss: float | None = option(PANEL, "Probability that a value is lost on its way")
    noise: float | None = option(PANEL, "Noise in a message, as a share of its size")
    message_bits: int | None = option(PANEL, "Round messages to this many bits")
    weight_bits: int | None = option(PANEL, "Round weights to this many bits")
    delta: float | None = option(PANEL, "Send only changes of activity that are this large")
    delta_errors: float | None = option(PANEL, "The same for errors. The default is delta / 10")
    online: bool = option(PANEL, "Learn one sample at a time", False)

    def _constraints(self) -> Iterator[Constraint]:
        one_of("locality", self.locality, LEVELS)
        if feedback := FEEDBACKS[one_of("feedback", self.feedback, FEEDBACKS)]:
            # Online, a hundred updates do the work of one batch's, and share its decay.
            slower = self.online and feedback is KolenPollack
            yield KolenPollack(decay=KolenPollack.decay / 100) if slower else feedback()
        if self.dale is not None:
            yield Dale(self.dale, 1 - share("dale", self.dale))
        numbered: dict[Any, float | None] = {
            Delay: self.delay,
            MessageLoss: self.message_loss,
            Noise: self.noise,
            FewBitMessages: self.message_bits,
            FewBitWeights: self.weight_bits,
        }
        yield from (kind(value) for kind, value in numbered.items() if value is not None)
        if self.delta is not None or self.delta_errors is not None:
            activity = self.delta or 0.0
            yield SendOnDelta(
                activity, activity / 10 if self.delta_errors is None else self.delta_errors
            )
        yield from (
            kind() for kind, on in ((OnOffErrors, self.on_off), (Online, self.online)) if on
        )
