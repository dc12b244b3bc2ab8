"""A Gaussian process that says how promising settings are, from the noisy scores of others.

Its kernel is Matérn 5/2, with a length scale for each parameter. The constants were chosen on half
of the tasks of `benchmarks.search`.
"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

NOISE = 0.1  # its variance, beside 1 for the signal
SHARPNESS = 8  # the inverse squared length scale that a single parameter starts from
STEPS, STEP_SIZE, PRIOR_SPREAD = 4, 0.6, 1.5  # of fitting the logarithms of those


def standardised(scores: np.ndarray) -> np.ndarray:
    """The better half keep their distances, and the rest count only by rank. −∞ ranks last.

    How badly a hopeless trial has failed says little, and would drown the good ones' differences.
    """
    finite = scores[np.isfinite(scores)]
    better_half = np.maximum(scores, np.median(finite))
    by_rank = ndtri((rankdata(scores) - 0.5) / len(scores))
    return z_scores(z_scores(better_half) + by_rank / 2)


def z_scores(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + 1e-12)


def upper_bounds(
    seen: np.ndarray, scores: np.ndarray, candidates: np.ndarray, owners: np.ndarray
) -> np.ndarray:
    """Each candidate's expected score plus one standard deviation.

    `seen` and `candidates` have a row of coordinates each, and `owners` gives each column's
    parameter.
    """
    scales = fitted_scales(seen, scores, owners)
    seen, candidates = seen * scales, candidates * scales
    covariance = matern(distances(seen, seen)) + NOISE * np.eye(len(seen))
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    whitened = whitening @ matern(distances(seen, candidates))
    variances = np.maximum(1 - np.sum(whitened**2, axis=0), 0)
    return whitened.T @ (whitening @ scores) + np.sqrt(variances)


def fitted_scales(seen: np.ndarray, scores: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """A few steps up the marginal likelihood, which find the parameters that matter."""
    logs = np.zeros(owners.max() + 1)

    def scales() -> np.ndarray:
        return np.sqrt(SHARPNESS / np.sqrt(len(logs)) * np.exp(logs))[owners]

    for _ in range(STEPS):
        points = seen * scales()
        apart = distances(points, points)
        inverse = np.linalg.inv(matern(apart) + NOISE * np.eye(len(seen)))
        weights = inverse @ scores
        slopes = (np.outer(weights, weights) - inverse) * -5 / 6 * (1 + apart) * np.exp(-apart)
        by_column = slopes.sum(axis=1) @ points**2 - np.sum((slopes @ points) * points, axis=0)
        logs += STEP_SIZE * np.clip(np.bincount(owners, by_column) - logs / PRIOR_SPREAD**2, -1, 1)
    return scales()


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Euclidean, times √5."""
    squares = np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * a @ b.T
    return np.sqrt(5 * np.maximum(squares, 0))


def matern(apart: np.ndarray) -> np.ndarray:
    return (1 + apart + apart**2 / 3) * np.exp(-apart)
