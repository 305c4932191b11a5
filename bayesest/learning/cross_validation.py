"""Model choice."""


def cross_validate() -> None:
    raise NotImplementedError
