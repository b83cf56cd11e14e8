"""Tiny backbones with random weights, saved as transformers saves real ones."""

import json
from contextlib import contextmanager

import pytest

WORDS = ["win", "cash", "prize", "now", "see", "you", "at", "lunch", "call", "me", "free", "soon"]
TRANSFORMER = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 64,
    "initializer_range": 0.2,
}


@contextmanager
def tiny_backbones(root):
    """Folders below APPLE_BACKBONES. Only workers that start from here on know of them."""
    import torch
    import transformers as hf

    patches = {**TRANSFORMER, "image_size": 24, "patch_size": 4}
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        models = {
            # As on the hub, with a classifier that a backbone leaves behind.
            "vit": hf.ViTForImageClassification(hf.ViTConfig(**patches)),
            "dinov2": hf.Dinov2Model(hf.Dinov2Config(**patches)),
            "resnet": hf.ResNetModel(
                hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
            ),
            "bert": hf.BertModel(
                hf.BertConfig(**TRANSFORMER, vocab_size=20, max_position_embeddings=40)
            ),
        }
    for name, model in models.items():
        model.save_pretrained(root / name)
        if name == "bert":
            _tokenizer().save(str(root / name / "tokenizer.json"))
        else:
            preparation = {"size": 16, "image_mean": [0.5, 0.4, 0.3], "image_std": [0.2] * 3}
            (root / name / "preprocessor_config.json").write_text(json.dumps(preparation))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("APPLE_BACKBONES", str(root))
        yield root


def _tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers

    vocabulary = {word: place for place, word in enumerate(["[PAD]", "[UNK]", *WORDS])}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenizer
