"""Print the classifier's held-out log loss from small training sets: python benchmarks/classification.py"""

import numpy as np
from sklearn import datasets
from sklearn.metrics import log_loss

import bayesest as be

SPLITS = 100
CASES = {
    "iris": (datasets.load_iris, 10),
    "wine": (datasets.load_wine, 20),
    "breast cancer": (datasets.load_breast_cancer, 40),
    "digits": (datasets.load_digits, 40),
}


def held_out(x, y, rows, estimator):
    """The mean log loss and accuracy, over the same random splits for every estimator."""
    rng, scores = np.random.default_rng(0), []
    for _ in range(SPLITS):
        train = np.concatenate(
            [rng.choice(np.flatnonzero(y == k), rows, replace=False) for k in np.unique(y)]
        )
        try:
            classifier = be.ParametricClassifier(estimator=estimator).fit(x[train], y[train])
        except be.DataError:
            return "singular"
        truth, probabilities = np.delete(y, train), classifier.predict_proba(np.delete(x, train, axis=0))
        scores.append([log_loss(truth, probabilities), np.mean(probabilities.argmax(1) == truth)])
    loss, accuracy = np.mean(scores, axis=0)
    return f"{loss:.3f} ({accuracy:.1%})"


if __name__ == "__main__":
    print("| Data | Features | Training rows per class | ML | MAP | Bayes |\n|---|---|---|---|---|---|")
    for name, (load, rows) in CASES.items():
        x, y = load(return_X_y=True)
        cells = [name, x.shape[1], rows, *(held_out(x, y, rows, each) for each in ("ml", "map", "bayes"))]
        print(f"| {' | '.join(map(str, cells))} |")
