"""The saved form of a study: a NumPy archive that holds JSON and one array of numbers, and no pickles."""

import io
import json
import zipfile
from collections.abc import Hashable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesest.core.arrays import Array
from bayesest.core.errors import DataError
from bayesest.core.files import FilePath, replacing
from bayesest.studies.records import Findings, Protocol, Series

FORMAT = 1


class _Pool:
    """Arrays laid end to end. One that scenarios share, or whose values are all equal, takes little room."""

    def __init__(self) -> None:
        self.parts, self.length = list[Array](), 0
        self._spans: dict[int, tuple[Array, list[int]]] = {}
        self.texts: dict[str, int] = {}

    def add(self, array: Array) -> list[int]:
        """Where its numbers start and stop. Sentences are numbered."""
        if id(array) not in self._spans:
            values = array
            if array.dtype == object:
                codes, texts = pd.factorize(array)
                numbers = [self.texts.setdefault(str(text), len(self.texts)) for text in texts]
                values = np.array(numbers)[codes]
            constant = np.array_equal(values, np.broadcast_to(values[:1], values.shape), equal_nan=True)
            self.parts.append(np.asarray(values[:1] if constant else values, dtype=float))
            self._spans[id(array)] = array, [self.length, self.length + len(self.parts[-1])]
            self.length += len(self.parts[-1])
        return self._spans[id(array)][1]


def _plain(label: Any) -> Any:
    """A label as JSON. One that is not text, a number or a tuple of those becomes its text."""
    if isinstance(label, tuple):
        return list(map(_plain, label))
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    return label if isinstance(label, str | int | float | None) else str(label)


def _label(plain: Any) -> Hashable:
    return tuple(map(_label, plain)) if isinstance(plain, list) else plain


def write(path: FilePath, protocol: Protocol, findings: list[Findings]) -> None:
    pool, labels = _Pool(), protocol.labels
    scenarios = [
        {
            "n": found.n,
            "point": found.point,
            "count": found.count,
            "stated": {name: float(x) for name, x in found.stated.items()},
            "truth": {name: float(x) for name, x in found.truth.items()},
            "censored": found.censored,
            "weights": None if found.weights is None else pool.add(found.weights),
            "holds": pool.add(found.holds) if protocol.decision else None,
            "probabilities": list(map(pool.add, found.probabilities)),
            "series": [[labels.index(s.model), *s[1:4], *map(pool.add, s[4:])] for s in found.series],
        }
        for found in findings
    ]
    facts = {"format": FORMAT, "protocol": asdict(protocol) | {"labels": list(map(_plain, labels))}}
    facts |= {"scenarios": scenarios, "texts": list(pool.texts)}
    text = np.frombuffer(json.dumps(facts).encode(), dtype=np.uint8)
    np.savez(content := io.BytesIO(), allow_pickle=False, study=text, numbers=np.concatenate(pool.parts))
    with replacing(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def is_study(path: FilePath) -> bool:
    """Whether a file begins as an archive does, and not as a saved fit."""
    if not (file := Path(path).expanduser()).is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(2) == b"PK"


def read(path: FilePath) -> tuple[Protocol, list[Findings]]:
    try:
        with Path(path).expanduser().open("rb") as file, np.load(file, allow_pickle=False) as archive:
            facts = json.loads(archive["study"].tobytes())
            if facts["format"] <= FORMAT:
                return _unpacked(facts, archive["numbers"].astype(float))
    except (
        LookupError,
        TypeError,
        ValueError,
        EOFError,
        MemoryError,
        RuntimeError,
        zipfile.BadZipFile,
    ) as error:
        raise DataError(
            f"{path} is not a saved study, or is truncated or damaged ({error!r:.200})."
        ) from None
    raise DataError(
        f"{path} has format {facts['format']}, from a newer bayesest; this one reads up to {FORMAT}. Upgrade bayesest."
    )


def _unpacked(facts: dict[str, Any], numbers: Array) -> tuple[Protocol, list[Findings]]:
    protocol = Protocol(**facts["protocol"] | {"labels": list(map(_label, facts["protocol"]["labels"]))})
    texts, findings = np.array(facts["texts"], dtype=object), []
    for each in facts["scenarios"]:

        def array(span: list[int], count: int = each["count"]) -> Array:
            return np.broadcast_to(numbers[slice(*span)], count)

        series = [
            Series(
                protocol.labels[model],
                parameter,
                name,
                kind,
                *map(array, spans),
                texts[array(why).astype(int)],
            )  # type: ignore[call-arg]
            for model, parameter, name, kind, *spans, why in each["series"]
        ]
        findings.append(
            Findings(
                **{name: each[name] for name in ("n", "point", "stated", "truth", "censored")},
                series=series,
                probabilities=list(map(array, each["probabilities"])),
                holds=array(each["holds"]) if protocol.decision else np.empty(0),
                weights=each["weights"] and array(each["weights"]),
            )
        )
    if not (findings and all(found.series for found in findings)):
        raise ValueError("It holds no estimates")
    return protocol, findings
