"""Held-out perplexity of `gated-conv` on tiny Shakespeare, beside a character n-gram model.

Every twentieth speech is held out. Usage: python -m benchmarks.language DATA_FOLDER [SHARDS...]
"""

import math
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from apple_clients import Client
from benchmarks.public_data import shakespeare

ORDER = 7
"""The best on a part of the training speeches."""
EDGE = "\0"
SYMBOLS = 256


def grams(speeches: Sequence[str], order: int) -> Iterator[str]:
    """One for each character and for each speech's end, which is what `apple evaluate` counts."""
    for speech in speeches:
        padded = EDGE * (order - 1) + speech + EDGE
        yield from (padded[start : start + order] for start in range(len(speech) + 1))


class KneserNey:
    """Interpolated, with three discounts an order (Chen and Goodman's modified form)."""

    def __init__(self, counts: Counter[str]) -> None:
        shorter = Counter(gram[1:] for gram in counts if len(gram) > 1)
        self.lower = KneserNey(shorter) if shorter else None
        n = Counter(counts.values())
        y = n[1] / (n[1] + 2 * n[2]) if n[1] else 0.5
        self.discounts = [0.0] + [
            min(max(k - (k + 1) * y * n[k + 1] / max(n[k], 1), 0.1), k) for k in (1, 2, 3)
        ]
        self.counts, self.totals, self.spare = counts, Counter(), Counter()
        for gram, count in counts.items():
            self.totals[gram[:-1]] += count
            self.spare[gram[:-1]] += self.discounts[min(count, 3)]

    def chance(self, gram: str) -> float:
        lower = self.lower.chance(gram[1:]) if self.lower else 1 / SYMBOLS
        if not (total := self.totals[gram[:-1]]):
            return lower
        count = self.counts[gram]
        return (count - self.discounts[min(count, 3)] + self.spare[gram[:-1]] * lower) / total


def ngram_bits(train: Sequence[str], test: Sequence[str], order: int = ORDER) -> float:
    model = KneserNey(Counter(grams(train, order)))
    bits = [-math.log2(model.chance(gram)) for gram in grams(test, order)]
    return sum(bits) / len(bits)


def main(data: Path, shard_counts: Sequence[int]) -> None:
    print("| Model | Shards | Device | Perplexity | Bits per character | Training | Scoring |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    with TemporaryDirectory() as scratch, Client(home=Path(scratch) / "home") as client:
        split = shakespeare(data, Path(scratch))
        train, test = (path.read_text().split("\n\n") for path in (*split.train, *split.test))
        bits = ngram_bits(train, test)
        print(f"| Kneser-Ney {ORDER}-gram | 1 | cpu | {2**bits:.2f} | {bits:.3f} | | |", flush=True)
        client.add("speeches", *split.train, **split.adding)
        for shards in shard_counts:
            built = client.train("bard", shards=shards)
            started = time.perf_counter()
            scores = client.evaluate("bard", *split.test, **split.scoring)
            assert scores.records == len(test)
            print(
                f"| gated-conv | {shards} | {built.device} | {scores.perplexity:.2f} "
                f"| {scores.bits_per_character:.3f} | {built.seconds:.1f} s "
                f"| {time.perf_counter() - started:.1f} s |",
                flush=True,
            )
        written = client.sample("bard", "ROMEO:\n", length=200, temperature=0.8, seed=0)
        print(f"\n```\nROMEO:\n{written.text}\n```")


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(shards) for shards in sys.argv[2:]] or [1, 4])
