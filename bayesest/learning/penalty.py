"""Model choice."""


def select_penalty() -> None:
    raise NotImplementedError
