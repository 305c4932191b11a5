"""Model choice."""


def bias_variance() -> None:
    raise NotImplementedError
