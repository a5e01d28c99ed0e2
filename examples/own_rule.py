"""A new rule in your own file. It trains, and is audited and priced, as the built-in ones are."""

import argparse

import localpc


class SparseErrors(localpc.Meta):
    """Meta-PC whose error neurons ignore faint feedback, and so mostly stay silent."""

    def integrate(self, site, rate):
        heard = site.memory("heard")
        yield heard.set(site.feedback)
        yield heard.apply("significant", heard, 0.02)
        yield site.error.set(site.error - rate * (site.error - heard))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="one epoch")
epochs, data = 1 if parser.parse_args().quick else 20, localpc.load_data("digits")

for rule in (localpc.Meta(), SparseErrors()):
    trainer = localpc.Trainer(localpc.build("mlp:64,64", data.input_shape, 10), rule, lr=0.01)
    last = localpc.fit(trainer, data, epochs, count_every=100)[-1]
    energy = localpc.estimate(last.ledger, "seneca").energy_j.mid
    level = trainer.audit(perturb=False).level
    print(f"{type(rule).__name__:12} {last.test_accuracy:.1%}  {1e6 * energy:.2f} µJ  {level}")
