import random
import tracemalloc
from collections import Counter

from apple.data.identity import ContentIds


def test_duplicates_are_numbered_alike_in_batches_of_any_size():
    draw, seen, expected = random.Random(0), Counter(), []
    digests = [bytes(16), b"\1" + bytes(15), *(draw.randbytes(16) for _ in range(40))]
    rows = [(draw.choice("abc"), draw.choice(digests)) for _ in range(2000)]
    for source, digest in rows:
        seen[source, digest] += 1
        expected.append(f"{digest[:10].hex()}-{seen[source, digest]}".removesuffix("-1"))
    ids, found = ContentIds(), []
    while batch := rows[len(found) :][: draw.randint(1, 100)]:
        found += ids.of(*zip(*batch, strict=True))
    assert found == expected
    assert ids("d", digests[0]) == "00" * 10


def test_numbering_duplicates_takes_a_few_bytes_a_row():
    draw, ids = random.Random(0), ContentIds()
    tracemalloc.start()
    for _ in range(20):
        ids.of(["a"] * 1000, [draw.randbytes(16) for _ in range(1000)])
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 20 * 20_000
