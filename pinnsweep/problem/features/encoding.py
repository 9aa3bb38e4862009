"""How a table's columns become a network's inputs. It is stored with a run, for `predict`."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pinnsweep.support.errors import InputError
from pinnsweep.tables import read_cases
from pinnsweep.tables.array_files import ARRAY_FILES
from pinnsweep.tables.cases import Cases, Selection

BLOCK_NUMBERS = 2**20  # that are expanded at a time
_WORD = re.compile(r"\w+(?:'\w+)*")


class WordCounts(NamedTuple):
    words: dict[str, int]  # the column of each
    counts: sparse.csr_array  # a row for each text

    @classmethod
    def of(cls, texts: Sequence[str]) -> "WordCounts":
        words: dict[str, int] = defaultdict(count().__next__)
        found, ends = array("i"), [0]
        for text in texts:
            plain = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
            found.extend(map(words.__getitem__, _WORD.findall(plain)))
            ends.append(len(found))
        entries = np.ones(len(found), np.float32), np.array(found), np.array(ends, np.int32)
        # The last column stays empty, and stands for the words that no text has.
        counts = sparse.csr_array(entries, shape=(len(texts), len(words) + 1))
        counts.sum_duplicates()
        return cls(dict(words), counts)

    def commonest(self, rows: np.ndarray, most: int) -> list[str]:
        """Return the commonest words of these rows. Ties go by the alphabet."""
        totals = self.counts[rows].sum(axis=0, dtype=float).tolist()
        ranked = sorted((-totals[at], word) for word, at in self.words.items() if totals[at])
        return [word for _, word in ranked[:most]]

    def frequencies(self, vocabulary: Sequence[str]) -> sparse.csr_array:
        """Return each word's share of the vocabulary's words in each text."""
        kept = self.counts[:, [self.words.get(word, len(self.words)) for word in vocabulary]]
        kept.data /= np.repeat(kept.sum(axis=1), np.diff(kept.indptr))
        return kept


class FeatureMatrix:
    """The features in the table's units: numbers, then word frequencies. Indexing expands rows."""

    def __init__(self, numbers: np.ndarray, texts: Sequence[sparse.csr_array]) -> None:
        self.numbers, self.texts = numbers, texts
        self.dtype = np.result_type(numbers.dtype, np.float32)
        self.width = numbers.shape[1] + sum(text.shape[1] for text in texts)
        self.block = BLOCK_NUMBERS // self.width + 1  # rows

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> np.ndarray:
        """Return a new array."""
        parts = [self.numbers[rows], *(text[rows].toarray() for text in self.texts)]
        if len(parts) == 2 and not self.numbers.shape[1]:
            return parts[1]
        return np.concatenate(parts, axis=1, dtype=self.dtype)

    def statistics(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each feature's centre, scale and largest distance from the centre in these rows.

        Numbers are standardised. A text's frequencies share one scale, which gives its rows a mean
        square length of 1, because standardising would give the rarest words the largest values.
        """
        first = self.numbers[rows[0]].astype(float)
        sums, squares, low, high = np.zeros((4, len(first)))
        for start in range(0, len(rows), self.block):
            part = self.numbers[rows[start : start + self.block]] - first
            sums += part.sum(axis=0)
            squares += np.einsum("ij,ij->j", part, part)
            low, high = np.minimum(low, part.min(axis=0)), np.maximum(high, part.max(axis=0))
        mean = sums / len(rows)
        deviation = np.sqrt(np.maximum(squares / len(rows) - mean**2, 0))
        scale = np.where(deviation > 0, deviation, np.maximum(abs(first), 1))
        found = [np.array([first + mean, scale, np.maximum(high - mean, mean - low)])]
        for text in self.texts:
            length = np.sqrt(np.square(text[rows].data).sum(dtype=float) / len(rows))
            found.append(np.tile([[0], [length], [1]], text.shape[1]))
        centre, scale, reach = np.hstack(found).astype(self.dtype)
        return centre, scale, reach


@dataclass(frozen=True)
class Encoding:
    names: Sequence[str]  # of the numeric features
    sources: Sequence[str]  # the columns or arrays that they come from
    vocabularies: Mapping[str, Sequence[str]]  # by text column

    @property
    def inputs(self) -> tuple[str, ...]:
        words = (f"{name}.{word}" for name, each in self.vocabularies.items() for word in each)
        return (*self.names, *words)

    @classmethod
    def fit(
        cls, cases: Cases, sizes: Mapping[str, int], training: np.ndarray
    ) -> tuple["Encoding", FeatureMatrix]:
        """Return the encoding with vocabularies of these sizes, and all the rows in it."""
        vocabularies, texts = {}, []
        for name, most in sizes.items():
            counts = WordCounts.of(cases.words[name])
            vocabularies[name] = counts.commonest(training, most)
            if not vocabularies[name]:
                raise InputError(f"the training rows of '{name}' hold no words. Leave it out.")
            texts.append(counts.frequencies(vocabularies[name]))
        return cls(cases.names, cases.sources, vocabularies), FeatureMatrix(cases.matrix, texts)

    def read(self, path: Path, dates: Mapping[str, str]) -> FeatureMatrix:
        """Return the features of another table. `dates` has day 0 of each column of dates."""

        def origin(name: str, _: datetime) -> datetime:
            if name not in dates:
                raise InputError(f"'{name}' holds dates, but held numbers in training. Give those.")
            return datetime.fromisoformat(dates[name])

        titles = self.sources if path.suffix.lower() in ARRAY_FILES else self.names
        cases = read_cases(path, Selection(titles, words=list(self.vocabularies)), origin=origin)
        if cases.names != list(self.names):
            raise InputError(
                f"{path} has {len(cases.names):,} numbers in a row, but the run was trained on "
                f"{len(self.names):,}. Give each array the shape that it had in training."
            )
        pairs = self.vocabularies.items()
        texts = [WordCounts.of(cases.words[name]).frequencies(words) for name, words in pairs]
        return FeatureMatrix(cases.matrix, texts)
