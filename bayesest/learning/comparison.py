"""Model choice."""


def compare_models() -> None:
    raise NotImplementedError
