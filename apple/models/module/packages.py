"""Finding a module among the installed packages. A recipe names it, and never brings code."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import invalidate_caches
from importlib.metadata import EntryPoint, entry_points

from apple.errors import RecipeError

GROUP = "apple.architectures"


@dataclass(frozen=True)
class Plugin:
    build: Callable[[tuple[int, ...], int], object]
    """From the shape of one example and the number of outputs."""
    package: str
    """Its name and version."""
    root: str
    """The name under which the package is imported."""


def entry_point(name: str) -> EntryPoint:
    offered = entry_points(group=GROUP)
    found = list(offered.select(name=name))
    if len(found) == 1:
        return found[0]
    if found:
        packages = " and ".join(sorted(map(_package, found)))
        raise RecipeError(f'{packages} each offer a module "{name}". Uninstall all but one.')
    names = ", ".join(sorted(offered.names)) or "none"
    cause = f'No installed package offers a module "{name}".' if name else "No module is named."
    raise RecipeError(
        f"{cause} Install its package where the model runs, with an entry point in the group "
        f"{GROUP}, and name it with --module. Installed: {names}."
    )


@cache
def plugin(name: str) -> Plugin:
    """Cached as the import is, so that the version is that of the code which runs."""
    invalidate_caches()
    found = entry_point(name)
    try:
        return Plugin(found.load(), _package(found), found.module.partition(".")[0])
    except Exception as error:
        raise RecipeError(
            f'The module "{name}" of {_package(found)} cannot be imported: '
            f"{type(error).__name__}: {error}. Mend or reinstall the package."
        ) from error


def _package(found: EntryPoint) -> str:
    return f"{found.dist.name} {found.dist.version}" if found.dist else found.module
