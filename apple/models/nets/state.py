"""A module's tensors: those that a shard owns, and copies that share the rest."""

import copy
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from apple.errors import RecipeError

PREFIX = "module."


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    return dict(chain(module.named_parameters(), module.named_buffers()))


def trainable(module: nn.Module) -> dict[str, Tensor]:
    """The parameters that learn, and the buffers of the layers that hold them."""
    own = {
        id(tensor)
        for layer in module.modules()
        if any(parameter.requires_grad for parameter in layer.parameters(recurse=False))
        for tensor in layer.buffers(recurse=False)
    }
    return {
        name: tensor
        for name, tensor in tensors_of(module).items()
        if tensor.requires_grad or id(tensor) in own
    }


def replica(module: nn.Module, given: Mapping[int, Tensor] | None = None) -> nn.Module:
    """A copy with `given[id(tensor)]` in each tensor's place. By default it shares them all."""
    if given is None:
        given = {id(tensor): tensor for tensor in tensors_of(module).values()}
    return copy.deepcopy(module, dict(given))


def placed(tensor: Tensor, device: str, fresh: bool) -> Tensor:
    """On that device, and still a parameter if it was one."""
    moved = tensor.detach().to(device, copy=fresh)
    return nn.Parameter(moved, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else moved


def saved(own: Mapping[str, Tensor]) -> dict[str, NDArray[Any]]:
    return {
        PREFIX + name: np.array(tensor.detach().cpu().numpy(), order="C")
        for name, tensor in own.items()
    }


def require_fit(own: Mapping[str, Tensor], stored: Mapping[str, NDArray[Any]]) -> None:
    needed = {PREFIX + name: tuple(tensor.shape) for name, tensor in own.items()}
    found = {name: array.shape for name, array in stored.items() if name.startswith(PREFIX)}
    if misfits := needed.items() ^ found.items():
        raise RecipeError(
            f"The stored weights do not fit the module, first at {min(misfits)[0]}. Install the "
            "code that trained them, or train again with --rebuild."
        )


@torch.no_grad()
def load(own: Mapping[str, Tensor], stored: Mapping[str, NDArray[Any]]) -> None:
    require_fit(own, stored)
    for name, tensor in own.items():
        tensor.copy_(torch.from_numpy(np.require(stored[PREFIX + name], requirements="W")))
