"""The scattering transform (Bruna and Mallat, 2013), with two scales and eight angles.

Each image is normalised by itself, as in Tramer and Boneh, "Differentially Private Learning Needs
Better Features" (2021). A stored model depends on every detail here.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from apple.models.scattering.shape import ANGLES, shrinking, width

__all__ = ["scatter", "width"]

GROUP = 3
"""How many maps are normalised together."""


def scatter(pixels_BHWC: Tensor) -> Tensor:
    """[images, width], with a mean square of 1 or less."""
    count, height, across, _ = pixels_BHWC.shape
    images_BCHW = pixels_BHWC.permute(0, 3, 1, 2) / 255
    shrunk_BCHW = functional.avg_pool2d(images_BCHW, (shrinking(height), shrinking(across)))
    planes_P1HW = shrunk_BCHW.flatten(0, 1)[:, None]
    fine_PAHW, coarse_PAHW = _modulus(planes_P1HW, 0), _modulus(planes_P1HW, 1)
    second = _modulus(fine_PAHW.flatten(0, 1)[:, None], 1)
    second_PAHW = second.reshape(len(planes_P1HW), -1, *second.shape[2:])
    maps = [_blurred(planes_P1HW, 4), _blurred(fine_PAHW, 4)]
    maps += [_blurred(coarse_PAHW, 2), _blurred(second_PAHW, 2)]
    groups_BGS = torch.cat(maps, 1).reshape(count, -1, GROUP * maps[0][0, 0].numel())
    return functional.layer_norm(groups_BGS, groups_BGS.shape[2:], eps=1e-7).flatten(1)


def _modulus(planes_P1HW: Tensor, scale: int) -> Tensor:
    """Of each angle's wavelet, at every (scale + 1)th spot."""
    filters_F1KK = _morlets(scale).to(planes_P1HW.device)
    padded = functional.pad(planes_P1HW, [filters_F1KK.shape[2] // 2] * 4, "replicate")
    parts_PFHW = functional.conv2d(padded, filters_F1KK, stride=2**scale).square_()
    return (parts_PFHW[:, :ANGLES] + parts_PFHW[:, ANGLES:]).sqrt_()


def _blurred(maps_PAHW: Tensor, stride: int) -> Tensor:
    down, across = (_blur(side, stride).to(maps_PAHW.device) for side in maps_PAHW.shape[2:])
    return down @ (maps_PAHW @ across.T)


@cache
def _blur(side: int, stride: int) -> Tensor:
    """Gaussian weights for every spot, about each of the evenly spread spots that are kept."""
    kept = -(-side // stride)
    centres = (np.arange(kept) + 0.5) * side / kept - 0.5
    weights = np.exp(-0.5 * ((np.arange(side) - centres[:, None]) / (0.4 * stride)) ** 2)
    return torch.from_numpy(weights / weights.sum(1, keepdims=True)).float()


@cache
def _morlets(scale: int) -> Tensor:
    """The real parts, then the imaginary ones."""
    sigma, frequency, reach = 0.8 * 2**scale, 0.75 * math.pi / 2**scale, 3 * 2**scale
    ys, xs = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    angles_A11 = np.arange(ANGLES)[:, None, None] * math.pi / ANGLES
    along = xs * np.cos(angles_A11) + ys * np.sin(angles_A11)
    aside = ys * np.cos(angles_A11) - xs * np.sin(angles_A11)
    envelope = np.exp(-(along**2 + (aside / 2) ** 2) / (2 * sigma**2))
    envelope /= envelope.sum((1, 2), keepdims=True)
    waves = envelope * np.exp(1j * frequency * along)
    waves -= envelope * waves.sum((1, 2), keepdims=True)
    return torch.from_numpy(np.concatenate([waves.real, waves.imag])[:, None]).float()
