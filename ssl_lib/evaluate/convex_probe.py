"""The convex probe: logistic regression, solved by L-BFGS.

It minimises what scikit-learn's `LogisticRegression` does: C · Σ cross-entropy + ‖W‖² / 2.
The features are centred, and share one scale. Given one each, a feature that hardly fires on the
training images would swamp the rest wherever it does fire.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ssl_lib.evaluate.accuracy import accuracy, class_weights
from ssl_lib.io.heartbeat import beat

CS = (0.001, 0.01, 0.1, 1.0, 10.0)  # from the strongest penalty, so each starts from the last
TOLERANCE, MAX_ITERATIONS = 1e-4, 2000  # the first is of the mean loss's gradient
LEAST_SPREAD = 1e-6  # so that a collapsed encoder's rounding errors are not magnified


@dataclass(frozen=True)
class Fit:
    c: float
    head: nn.Linear  # takes the features as they are
    has_converged: bool


def best_fit(
    fits: Iterable[Fit], features: Tensor, labels: np.ndarray, balanced: bool = False
) -> tuple[Fit, list[float]]:
    """The most accurate on these held-out images, or of equals the one with the least loss.

    Also returns each one's accuracy.
    """
    fits, targets = list(fits), torch.from_numpy(labels).to(features.device)
    logits = [fit.head(features) for fit in fits]
    accuracies = [
        accuracy(x.argmax(dim=1).cpu().numpy() == labels, labels, balanced) for x in logits
    ]
    losses = [float(cross_entropy(each, targets)) for each in logits]
    return fits[min(range(len(fits)), key=lambda n: (-accuracies[n], losses[n]))], accuracies


def fit_probes(
    parts: Iterable[Tensor],
    labels: np.ndarray,
    device: torch.device,
    cs: Iterable[float] = CS,
    balanced: bool = False,
) -> Iterator[Fit]:
    """A fit for each C. `parts` is read at every iteration, and only one of them is held."""
    targets, classes = torch.from_numpy(labels).to(device), int(labels.max()) + 1
    mean, std = statistics(parts, device)
    shares = class_weights(labels) if balanced else np.ones(len(labels))
    image_weights = torch.from_numpy(shares).to(device)[:, None]

    def loss_and_gradient(flat: np.ndarray, c: float) -> tuple[float, np.ndarray]:
        theta = torch.from_numpy(flat).to(device).view(classes, -1)  # the weights, then the bias
        weights, bias = theta[:, :-1].float(), theta[:, -1].float()
        loss, gradient = theta[:, :-1].square().sum() / (2 * c), theta / c
        gradient[:, -1], start = 0, 0
        for part in parts:
            beat()
            x, y = (part.to(device) - mean).div_(std), targets[start : start + len(part)]
            w = image_weights[start : start + len(part)]
            start += len(part)
            log_p = torch.addmm(bias, x, weights.T).double().log_softmax(dim=1)
            loss -= (w * log_p.gather(1, y[:, None])).sum()
            errors = w * log_p.exp().scatter_add_(1, y[:, None], log_p.new_full((len(y), 1), -1))
            gradient += torch.cat([errors.T.float() @ x, errors.sum(dim=0)[:, None]], dim=1)
        return float(loss) / start, gradient.cpu().numpy().ravel() / start

    flat = np.zeros(classes * (len(mean) + 1))
    options = {"gtol": TOLERANCE, "ftol": 0, "maxiter": MAX_ITERATIONS}
    for c in cs:
        result = minimize(loss_and_gradient, flat, (c,), "L-BFGS-B", jac=True, options=options)
        flat = result.x
        theta = torch.from_numpy(flat).to(device).view(classes, -1)
        head = nn.utils.skip_init(nn.Linear, len(mean), classes, device=device).requires_grad_(
            False
        )
        head.weight.copy_(theta[:, :-1] / std)
        head.bias.copy_(theta[:, -1] - (theta[:, :-1] / std) @ mean.double())
        yield Fit(c, head, has_converged=result.nit < MAX_ITERATIONS)


def statistics(parts: Iterable[Tensor], device: torch.device) -> tuple[Tensor, float]:
    """Each feature's mean, and the root mean square of all of them about those."""
    count = sum(len(part) for part in parts)
    mean = torch.stack([part.double().sum(dim=0) for part in parts]).sum(dim=0) / count
    variance = sum(float((part - mean).square().sum()) for part in parts) / (count * len(mean))
    return mean.float().to(device), max(variance**0.5, LEAST_SPREAD)
