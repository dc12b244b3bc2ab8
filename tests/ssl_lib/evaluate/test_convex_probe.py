import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from ssl_lib.evaluate.convex_probe import best_fit, fit_probes


def clusters(seed, count=300):
    """Four overlapping classes of unequal size, far from the origin, with one dead feature."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(4, count, p=[0.5, 0.3, 0.15, 0.05])
    features = rng.normal(size=(4, 12))[labels] + 1.5 * rng.normal(size=(count, 12))
    features = 40 + features * rng.uniform(0.2, 5, 12) * (np.arange(12) > 0)
    return torch.tensor(features, dtype=torch.float32), labels


@pytest.mark.parametrize(("seed", "weight"), [(0, None), (1, None), (2, "balanced")])
def test_it_finds_scikit_learns_solution_whatever_parts_the_features_come_in(seed, weight, device):
    features, labels = clusters(seed)
    centred = (features - features.mean(dim=0)).double().numpy()
    scaled = centred / np.sqrt(np.mean(centred**2))
    for fit in fit_probes(features.split(128 + seed), labels, device, balanced=bool(weight)):
        theirs = LogisticRegression(C=fit.c, class_weight=weight, tol=1e-10, max_iter=10**4)
        theirs.fit(scaled, labels)
        ours = fit.head(features.to(device)).softmax(dim=1).cpu().numpy()
        assert fit.has_converged
        np.testing.assert_allclose(ours, theirs.predict_proba(scaled), atol=0.02)


def test_the_penalty_is_chosen_on_other_images_and_collapsed_features_guess_the_commonest():
    features, labels = clusters(0)
    cpu = torch.device("cpu")
    fits = list(fit_probes([features[:200]], labels[:200], cpu))
    best, accuracies = best_fit(fits, features[200:], labels[200:])
    assert accuracies[0] < max(accuracies) == accuracies[[x.c for x in fits].index(best.c)]
    for fit in fit_probes([torch.ones(300, 5)], labels, cpu):
        assert fit.head(torch.ones(1, 5)).argmax() == 0
