"""No part of the library guesses at a kind of layer that it has not been told about."""

from dataclasses import dataclass, replace

import pytest

import localpc
from localpc import Dense, Trainer
from localpc.model.graph_format import describe
from neurons.layers import Layer
from schedules.audit import reading
from tests.helpers import batch, mlp, network


@dataclass(frozen=True)
class Novel(Layer):
    pass


@pytest.fixture
def net():
    return localpc.Network(localpc.chain((7,), [Dense(6), Novel(), Dense(3)]))


def test_the_audit_the_stored_form_and_torch_refuse_it(net):
    for refuser, words in ((Trainer, "audit"), (localpc.to_torch, "torch bridge")):
        with pytest.raises(TypeError, match=f"Novel: the {words} has no"):
            refuser(net)
    with pytest.raises(TypeError, match="Novel: a run has no stored form"):
        describe(net.graph)


def test_a_back_end_refuses_it(net, device):
    with pytest.raises(TypeError, match="back end has no kernels"):
        net.to("auto").predict(batch(net)[0])


def test_the_ledger_and_the_placer_refuse_it(net, monkeypatch):
    known = Trainer(network(mlp((7, 6, 3)))).count(*batch(net))
    with pytest.raises(TypeError, match="Novel: the ledger and the placer have no counts"):
        localpc.estimate(replace(known, graph=net.graph), "loihi1")
    monkeypatch.setattr(reading, "shared_by", lambda _: None)
    with pytest.raises(TypeError, match="Novel: the ledger and the placer have no counts"):
        Trainer(net).count(*batch(net))
