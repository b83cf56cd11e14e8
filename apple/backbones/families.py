"""The kinds of network that can be a backbone, and what a config.json says of one."""

import json
from dataclasses import dataclass
from typing import Any

from apple.data.schema import Kind
from apple.errors import BackboneError

CONFIG, WEIGHTS = "config.json", "model.safetensors"
PREPARATION: dict[Kind, str] = {"image": "preprocessor_config.json", "text": "tokenizer.json"}


@dataclass(frozen=True)
class Family:
    model: str
    """Its class in transformers. No class is ever taken from a backbone's own files."""
    kind: Kind
    attends: bool = True
    """Whether it is a transformer, and so has something for LoRA to adapt."""
    pooler: bool = False
    """Whether its class adds a last layer that features do not pass through."""


FAMILIES = {
    "vit": Family("ViTModel", "image", pooler=True),
    "dinov2": Family("Dinov2Model", "image"),
    "resnet": Family("ResNetModel", "image", attends=False),
    "bert": Family("BertModel", "text", pooler=True),
}


@dataclass(frozen=True)
class Config:
    family: Family
    width: int
    fields: dict[str, Any]

    @classmethod
    def read(cls, name: str, content: bytes) -> "Config":
        try:
            fields = json.loads(content)
            if not (family := FAMILIES.get(fields["model_type"])):
                raise BackboneError(
                    f'The backbone {name} is of the type "{fields["model_type"]}". '
                    f"Choose one of the type {' or '.join(FAMILIES)}."
                )
            width = int(fields["hidden_size"] if family.attends else fields["hidden_sizes"][-1])
        except (ValueError, LookupError, TypeError):
            raise BackboneError(
                f"The {CONFIG} of the backbone {name} does not give its type and its width. "
                "Choose a model that transformers has saved."
            ) from None
        if fields.get("quantization_config"):
            raise BackboneError(f"The backbone {name} is quantised. Choose its original.")
        return cls(family, width, fields)
