"""A small neural network that turns a cell's features into its expected value and spread.

    expected = base x exp(a),   spread = (sqrt(expected) + expected / 10 + 0.02) x exp(b)

where (a, b) is a linear map of the features plus two rectified layers. `a` minimizes a Huber loss
that is quadratic within the reach of chance and absolute beyond it. So `expected` is a mean for
sparse counts, where a median would be 0, and is not moved by surges. `b` maximizes a Laplace
likelihood. Training is by Adam (Kingma and Ba, 2015), with the later steps' weights averaged.
"""

from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

import numpy as np

from rnmf.core.arrays import Floats

Reach = Literal["today", "later"]
"""There are networks for the rest of a day that has begun, and others for all other days."""

WEIGHTS_FILE = "weights.npz"
FEW = 0.5
"""Below this many counts the loss becomes Poisson's, which keeps totals right."""
_WIDTHS = (64, 32)
_BATCH = 512
_INPUT_GAIN, _OUTPUT_GAIN = 4, 0.2
_SPREAD_WEIGHT = 0.15


class Examples(NamedTuple):
    features: Floats
    base: Floats
    observed: Floats
    weight: Floats
    """Scaled so that the mean of weight x (base + `FEW`) is 1."""


class Network:
    """All weights lie in one vector, of which the layers are views."""

    def __init__(self, weights: Floats, features: int) -> None:
        self.weights, self.features = weights, features
        shapes = _layer_shapes(features)
        parts = np.split(weights, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
        self.layers = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def predict(self, features: Floats, base: Floats) -> tuple[Floats, Floats]:
        """Give the expected values and their spreads, which are at least what chance gives."""
        expected, spread, _ = self._forward(features, base)
        return expected, np.maximum(spread, np.minimum(0.8 * np.sqrt(expected), expected))

    def train(self, examples: Examples, steps: int, rate: float, decay: float = 0) -> "Network":
        """Give a network that has gone on learning from shuffled examples."""
        network, slope = (Network(self.weights.copy(), self.features) for _ in range(2))
        weights, (momentum, power, total) = network.weights, np.zeros((3, len(self.weights)), "f4")
        starts = np.random.default_rng(0).integers(max(len(examples.base) - _BATCH, 1), size=steps)
        averaged = max(steps // 3, 1)
        for step, start in enumerate(starts.tolist(), 1):
            network._find_slope(
                Examples(*(each[start : start + _BATCH] for each in examples)), slope
            )
            momentum += 0.1 * (slope.weights - momentum)
            power += 0.01 * (slope.weights**2 - power)
            pace = rate * min(step / 10, 1) * (1 - 0.8 * step / steps)
            weights -= pace * (
                momentum / np.sqrt(power / (1 - 0.99**step) + 1e-8) + decay * weights
            )
            if step > steps - averaged:
                total += weights
        return Network(total / averaged, self.features)

    def _forward(self, features: Floats, base: Floats) -> tuple[Floats, Floats, list[Floats]]:
        first, first_bias, second, second_bias, last, last_bias, direct = self.layers
        inputs = _INPUT_GAIN * features
        lower = np.maximum(inputs @ first + first_bias, 0)
        upper = np.maximum(lower @ second + second_bias, 0)
        outputs = _OUTPUT_GAIN * (upper @ last + inputs @ direct + last_bias)
        expected = base * np.exp(outputs[:, 0].clip(-7, 5))
        spread = (np.sqrt(expected) + expected / 10 + 0.02) * np.exp(outputs[:, 1].clip(-5, 5))
        return expected, spread, [inputs, lower, upper]

    def _find_slope(self, batch: Examples, slope: "Network") -> None:
        """Back-propagate both losses into the layers of `slope`."""
        expected, spread, (inputs, lower, upper) = self._forward(batch.features, batch.base)
        miss = expected - batch.observed
        chance = 1.5 + np.sqrt(expected) / 2 + expected / 50
        # The loss's own factor is `expected`, with which a forecast of 0 would never recover.
        size = batch.weight * np.sqrt((expected + FEW) * (batch.base + FEW))
        too_wide = np.maximum(1 - np.abs(miss) / spread, -6)
        outputs = np.stack([size * (miss / chance).clip(-1, 1), _SPREAD_WEIGHT * too_wide], 1)
        at_upper = (outputs @ self.layers[4].T) * (upper > 0)
        at_lower = (at_upper @ self.layers[2].T) * (lower > 0)
        ones = np.ones(len(inputs), np.float32)
        sources = (inputs.T, ones, lower.T, ones, upper.T, ones, inputs.T)
        errors = (at_lower, at_lower, at_upper, at_upper, outputs, outputs, outputs)
        for layer, source, error in zip(slope.layers, sources, errors, strict=True):
            np.matmul(source, error, out=layer)


def start_network(features: int, seed: int = 0) -> Network:
    """Give an untrained network, which leaves the base as it is."""
    size = sum(int(np.prod(shape)) for shape in _layer_shapes(features))
    network, random = Network(np.zeros(size, np.float32), features), np.random.default_rng(seed)
    for layer in (network.layers[0], network.layers[2]):
        layer[:] = random.normal(size=layer.shape) / np.sqrt(len(layer))
    return network


@cache
def load_networks(reach: Reach) -> tuple[Network, ...]:
    """Give the networks as they were trained on public counts, each on other series."""
    with (files(__package__) / WEIGHTS_FILE).open("rb") as file, np.load(file) as stored:
        return tuple(Network(weights, int(stored["features"])) for weights in stored[reach])


def _layer_shapes(features: int) -> list[tuple[int, ...]]:
    lower, upper = _WIDTHS
    return [(features, lower), (lower,), (lower, upper), (upper,), (upper, 2), (2,), (features, 2)]
