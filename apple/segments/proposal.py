"""Proposing a recipe that follows the data. It leaves alone what it has no reason to change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from apple.api.segments import Place
from apple.models.architecture import profile
from apple.recipe import KeyedSource, Recipe, RecipeChoices, Segment

FEWEST_FOR_A_SHARD = 0.25
"""As a share of a hashed shard's records. A shard of fewer learns too little to vote."""
WIDEST = 512
"""Wider than this, an mlp leaves the fused kernel."""
SPARSITY = 0.5

Named = str | KeyedSource
"""A source by its name, or by its pseudonym if it is gone."""


@dataclass
class Draft:
    base: Recipe
    own_shards: list[Named]
    last_slices: list[Named]
    segments: list[Segment]
    changes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, base: Recipe, names: Mapping[KeyedSource, str]) -> "Draft":
        """A source that is gone keeps its place, or the shards after it would get new numbers."""
        own_shards: list[Named] = [names.get(one, one) for one in base.own_shards]
        last_slices: list[Named] = [names.get(one, one) for one in base.last_slices]
        return cls(base, own_shards, last_slices, list(base.segments))

    def protect(self, source: str, share: float, wanted: Place | None) -> None:
        """Makes a source with this share of the records cheap to forget."""
        base = self.base
        if base.shards == "each":
            self.notes.append(f'"{source}" has a shard to itself already.')
            return
        now = "own" if source in self.own_shards else "last" if source in self.last_slices else None
        sliced = bool(base.slice_by) or base.slices > 1
        large = share * base.shards >= FEWEST_FOR_A_SHARD
        place = wanted or now or ("own" if large else "last")
        if place == "last" and not sliced:
            place = "own"
            self.notes.append(f'The recipe has one slice, so "{source}" cannot come last.')
        if now in (place, "own"):
            has = "has a shard to itself" if now == "own" else "comes in the last slices"
            self.notes.append(f'"{source}" {has} already.')
        elif place == "own":
            self.last_slices = [other for other in self.last_slices if other != source]
            shard = self._own_shard(source)
            self.changes.append(
                f'"{source}" gets shard {shard} to itself. Forgetting it will train nothing.'
            )
        else:
            self.last_slices.append(source)
            self.changes.append(
                f'"{source}" moves to the last slices. Forgetting it will train one stage a shard.'
            )

    def resize(self, losses: Mapping[int | str, float]) -> None:
        """By what the evaluation loses without each shard, which is a number or a source's name.

        The top quarter gets twice the width, and the bottom quarter is trained sparse.
        """
        if len(ranked := sorted(losses, key=lambda shard: -losses[shard])) < 2:
            self.notes.append("With one shard there is none to rank it against, so it stays as is.")
            return
        quarter, hidden = max(1, len(ranked) // 4), self.base.hidden
        wider = tuple(max(width, min(2 * width, WIDEST)) for width in hidden)
        # A shard that the evaluation is better off without earns no more width.
        most = [one for one in ranked[:quarter] if losses[one] > 0 and wider != hidden]
        sparsity = max(SPARSITY, self.base.sparsity)
        segments = [
            *(Segment(shard=self._number(one), hidden=wider) for one in most),
            *(Segment(shard=self._number(one), sparsity=sparsity) for one in ranked[-quarter:]),
        ]
        former = {segment.shard: segment for segment in self.segments}
        for segment in segments:
            if former.pop(segment.shard, None) != segment:
                self.changes.append(f"{self._called(segment.shard)} {_becomes(segment)}.")
        self.changes += [f"{self._called(shard)} goes back to the usual shape." for shard in former]
        self.segments = sorted(segments, key=lambda segment: segment.shard)

    def recipe(self) -> RecipeChoices:
        shaped = {
            "own_shards": self.own_shards,
            "last_slices": self.last_slices,
            "segments": self.segments,
            "data_in_view": self.base.data_in_view or bool(self.changes),
        }
        usual = profile(self.base.arch).additive
        return RecipeChoices.model_validate(self.base.model_dump() | ({} if usual else shaped))

    def _number(self, shard: int | str) -> int:
        """`each` numbers shards by arrival, so a segment needs its source in the list."""
        return shard if isinstance(shard, int) else self._own_shard(shard)

    def _own_shard(self, source: str) -> int:
        if source not in self.own_shards:
            self.own_shards.append(source)
        return -1 - self.own_shards.index(source)

    def _called(self, shard: int) -> str:
        owner = self.own_shards[-1 - shard] if shard < 0 else None
        return f'Shard {shard} ("{owner}")' if isinstance(owner, str) else f"Shard {shard}"


def _becomes(segment: Segment) -> str:
    if segment.hidden:
        return f"has high impact, and gets the width {_listed(segment.hidden)}"
    return f"has low impact, and is trained without {segment.sparsity:.0%} of its inputs"


def _listed(widths: Sequence[int]) -> str:
    return ",".join(map(str, widths))
