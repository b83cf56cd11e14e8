"""A backbone as a torch module, from inputs that are still bytes or tokens to features."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from apple.backbones.families import Config
from apple.backbones.files import Files, read
from apple.backbones.tokens import PADDING, Tokens
from apple.errors import BackboneError
from apple.recipe import Backbone


class ImageNetwork(nn.Module):
    mean_C11: Tensor
    deviation_C11: Tensor

    def __init__(self, body: nn.Module, files: Files, resolution: int) -> None:
        super().__init__()
        preparation = json.loads(files.preparation)
        self.body, self.attends = body, files.config.family.attends
        self.side = resolution or _own_side(preparation)
        self.options = {"interpolate_pos_encoding": True} if files.config.family.pooler else {}
        channels = files.config.fields.get("num_channels", 3)
        normalised = preparation.get("do_normalize", True)
        for buffer, key, neutral in (
            ("mean_C11", "image_mean", 0),
            ("deviation_C11", "image_std", 1),
        ):
            values = torch.tensor(preparation[key] if normalised else neutral, dtype=torch.float32)
            self.register_buffer(buffer, values.expand(channels).reshape(-1, 1, 1), False)

    def forward(self, pixels_BHWC: Tensor) -> Tensor:
        """The class token of a transformer, and the mean over places of a ResNet."""
        images_BCHW = pixels_BHWC.permute(0, 3, 1, 2).float().contiguous() / 255
        if len(self.mean_C11) == 1:
            images_BCHW = images_BCHW.mean(1, keepdim=True)
        images_BCHW = functional.interpolate(
            images_BCHW, (self.side, self.side), mode="bilinear", antialias=True
        )
        images_BCHW = (images_BCHW - self.mean_C11) / self.deviation_C11
        hidden = self.body(images_BCHW, **self.options).last_hidden_state
        return _unit(hidden[:, 0] if self.attends else hidden.mean((2, 3)))


class TextNetwork(nn.Module):
    def __init__(self, body: nn.Module, files: Files) -> None:
        super().__init__()
        self.body, self.attends, self.tokens = body, True, Tokens(files)

    def forward(self, tokens_BL: Tensor) -> Tensor:
        """The mean over the tokens, up to the length that `_unit` takes away."""
        real_BL = tokens_BL != PADDING
        output = self.body(tokens_BL.long().clamp(min=0), attention_mask=real_BL.long())
        return _unit((output.last_hidden_state * real_BL[..., None]).sum(1))


Network = ImageNetwork | TextNetwork


def load(backbone: Backbone, resolution: int) -> Network:
    """A new copy on the CPU, frozen and with no dropout."""
    files = read(backbone)
    try:
        body = _body(backbone, files.config, files.weights)
        text = files.config.family.kind == "text"
        network = TextNetwork(body, files) if text else ImageNetwork(body, files, resolution)
    except BackboneError:
        raise
    # Three libraries parse these files, and one of them raises a bare Exception.
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise BackboneError(
            f"The files of the backbone {backbone} are damaged, or do not fit together ({cause})."
        ) from None
    return network.eval().requires_grad_(False)


def _body(backbone: Backbone, config: Config, weights: bytes) -> nn.Module:
    import transformers

    model = getattr(transformers, config.family.model)
    # These could name code to fetch.
    fields = {k: v for k, v in config.fields.items() if "implementation" not in k}
    with _quiet():
        body, report = model.from_pretrained(
            None,
            config=model.config_class.from_dict(fields),
            # Copied, since how a matrix is aligned in memory can change the bits of a product.
            state_dict={name: t.clone() for name, t in safetensors.torch.load(weights).items()},
            dtype=torch.float32,
            # The fused forms choose their kernel by whether any record of a batch is padded.
            attn_implementation="eager",
            output_loading_info=True,
            **({"add_pooling_layer": False} if config.family.pooler else {}),
        )
    if missing := report["missing_keys"]:
        raise BackboneError(
            f"The weights of the backbone {backbone} lack {min(missing)}, which would be left "
            "random. Choose a backbone that is whole."
        )
    assert isinstance(body, nn.Module)
    return body


@contextmanager
def _quiet() -> Iterator[None]:
    """Loading draws a bar, and warns of the classifier that a backbone leaves behind."""
    from transformers.utils import logging

    settings: Any = logging
    verbosity, bars = settings.get_verbosity(), settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    try:
        yield
    finally:
        settings.set_verbosity(verbosity)
        if bars:
            settings.enable_progress_bar()


def _own_side(preparation: dict[str, Any]) -> int:
    size = preparation.get("crop_size") or preparation["size"]
    return int(size if isinstance(size, int) else size.get("height") or size["shortest_edge"])


def _unit(features_BD: Tensor) -> Tensor:
    """A mean square of 1, so that every backbone suits the same heads with nothing fitted."""
    features_BD = features_BD.float()
    return features_BD * torch.rsqrt(features_BD.square().mean(1, keepdim=True) + 1e-20)
