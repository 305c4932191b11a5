"""Cholesky's method on many small matrices at once, element by element.

A matrix is anything that can be indexed by row and then by column. Its elements are arrays or tensors that run
over the matrices, which is several times faster than a call to LAPACK for each.
"""

from typing import Any


def cholesky(matrix: Any, size: int, plus: float = 0) -> list[list[Any]]:
    """The lower triangle of the root of the matrix, with `plus` added to its diagonal."""
    root: list[list[Any]] = [[] for _ in range(size)]
    for a in range(size):
        for b in range(a + 1):
            rest = matrix[a][b] - sum(root[a][k] * root[b][k] for k in range(b))
            root[a].append((rest + plus) ** 0.5 if a == b else rest / root[b][b])
    return root


def forward(root: list[list[Any]], vector: Any) -> list[Any]:
    """Solve ``root @ x = vector``."""
    solved: list[Any] = []
    for a, row in enumerate(root):
        solved.append((vector[a] - sum(row[k] * solved[k] for k in range(a))) / row[a])
    return solved


def backward(root: list[list[Any]], vector: Any) -> list[Any]:
    """Solve ``root.T @ x = vector``."""
    solved: dict[int, Any] = {}
    for a in reversed(range(len(root))):
        solved[a] = (vector[a] - sum(root[k][a] * x for k, x in solved.items())) / root[a][a]
    return [solved[a] for a in range(len(root))]
