"""Random changes to images. Each image has draws of its own, and no other has a say in it."""

import torch
from torch import Tensor
from torch.nn import functional

DRAWS = 8
_LEVELS = 1024


def moved(pixels_NHWC: Tensor, rows_B: Tensor, draws_BK: Tensor, reach: int, flip: bool) -> Tensor:
    """Those rows, each shifted and perhaps mirrored. What a shift uncovers repeats the edge."""
    if not reach and not flip:
        return pixels_NHWC[rows_B]
    shifts_B2 = draws_BK[:, :2] % (2 * reach + 1) - reach
    ys_BH, xs_BW = (
        (torch.arange(size, device=rows_B.device) + shifts_B2[:, axis, None]).clamp(0, size - 1)
        for axis, size in enumerate(pixels_NHWC.shape[1:3])
    )
    if flip:
        xs_BW = torch.where(draws_BK[:, 2, None] % 2 == 1, xs_BW.flip(1), xs_BW)
    return pixels_NHWC[rows_B[:, None, None], ys_BH[:, :, None], xs_BW[:, None, :]]


def warped(pixels_BHWC: Tensor, draws_BK: Tensor, most: float) -> Tensor:
    """Turns, stretches and shears half of the images. The rest stay as sharp as a prediction's."""
    if not most:
        return pixels_BHWC
    changes_B4 = (draws_BK[:, 3:7] % (2 * _LEVELS + 1) - _LEVELS) * (most / _LEVELS)
    xx, xy, yx, yy = (changes_B4 * (draws_BK[:, 7, None] % 2)).T[:, :, None, None]
    _, height, width, _ = pixels_BHWC.shape
    ys_H, xs_W = (
        torch.arange(size, device=draws_BK.device) - (size - 1) / 2 for size in (height, width)
    )
    across_BHW = (1 + xx) * (2 / width) * xs_W + xy * (2 / width) * ys_H[:, None]
    down_BHW = yx * (2 / height) * xs_W + (1 + yy) * (2 / height) * ys_H[:, None]
    images_BCHW = functional.grid_sample(
        pixels_BHWC.permute(0, 3, 1, 2).float(),
        torch.stack([across_BHW, down_BHW], 3),
        padding_mode="border",
        align_corners=False,
    )
    return images_BCHW.round_().to(torch.uint8).permute(0, 2, 3, 1).contiguous()
