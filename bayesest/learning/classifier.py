"""Classification."""


class ParametricClassifier:
    pass
