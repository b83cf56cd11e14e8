"""Which shards train together. A shard has the same bits in any company."""

from collections.abc import Iterator, Sequence

from apple_server.graph.stages import Progress


def launches(shards: Sequence[Progress], gpus: int, room: int) -> Iterator[list[Progress]]:
    """Each GPU gets a like share of the work, in launches of at most `room` rows.

    The shards come longest first, and each goes to the GPU that has least so far.
    """
    shares: list[list[Progress]] = [[] for _ in range(gpus)]
    loads = [0] * gpus
    for shard in shards:
        least = loads.index(min(loads))
        shares[least].append(shard)
        loads[least] += work_of(shard)
    for share in filter(None, shares):
        group: list[Progress] = []
        rows = 0
        for shard in share:
            rows += shard.chain[-1].seen
            if group and rows > room:
                yield group
                group, rows = [], shard.chain[-1].seen
            group.append(shard)
        yield group


def work_of(shard: Progress) -> int:
    return sum(stage.seen for stage in shard.missing)
