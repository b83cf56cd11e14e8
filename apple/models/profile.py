"""What is known of an architecture without importing torch: what it fits, and its settings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from apple.data.schema import Kind, Schema, Task
from apple.recipe import Recipe, Settings


@dataclass(frozen=True)
class Profile:
    model: str
    """Its class, by name, so that a process which never trains or predicts never imports torch."""
    defaults: Callable[[Schema, Settings], Settings]
    """Every setting that it reads, given those that are named. It may set placement too."""
    problems: Callable[[Recipe, Schema], Iterable[str]] = lambda _recipe, _schema: ()
    """Each with its remedy."""
    kinds: tuple[Kind, ...] = ("table", "image")
    tasks: tuple[Task, ...] = ("classify", "regress")
    gpu: bool = True
    """Whether a GPU speeds it up. If not, it trains on the CPU's workers."""
    exports: bool = False
    """Whether its class is `Exportable`."""
    votes: bool = False
    """Whether its class is `Voting`."""
    reshapes: bool = False
    """Whether its shards may differ in `hidden` and `sparsity`."""
    additive: bool = False
    """Whether its class is `Additive`, so that it needs neither shards nor slices."""
    sites_send: Literal["weights", "sums"] | None = None
    """For `weights` its class is `Averaged`. With None, sites cannot train it."""
    suits: Callable[[Schema, Settings], bool] = lambda _schema, _named: True
    """Whether it is a good default there, given the settings that are named."""
    resident_row: Callable[[Recipe, Schema], int] | None = None
    """Where its class is `Resident`, the bytes of a record's inputs on the device."""
