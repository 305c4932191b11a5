"""Turn users' text into a Python syntax tree of bounded size. Nothing here evaluates it."""

import ast

from bayesest.core.errors import ModelError

MAX_LENGTH = 100_000
MAX_DEPTH = 100


def tree_of(text: str, max_length: float = MAX_LENGTH) -> ast.expr:
    """The tree of one expression."""
    if len(text) > max_length:
        raise ModelError(f"The text has {len(text):,} characters, and the limit is {max_length:,}.")
    too_deep = ModelError(f"{text!r:.60} is nested more than {MAX_DEPTH} deep, which is the limit.")
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise ModelError(f"Cannot read {text!r:.200}: {getattr(error, 'msg', error)}.") from None
    except (RecursionError, MemoryError):
        raise too_deep from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise too_deep
    return tree
