"""ViT-S/16 on a GPU: the `vit` trainer beside plain PyTorch, and what repeatability costs.

Usage: python -m benchmarks.vit

The images are noise, since speed does not depend on them. Every contender runs the same module.
"""

import time
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from torch.nn import functional

from apple.data.schema import Schema
from apple.graph.plan import Shard, Slice, plan
from apple.models.architecture import Lesson
from apple.models.defaults import write_out
from apple.models.features import Examples
from apple.models.vit.model import Vit
from apple.recipe import RecipeChoices
from apple.repeatable import deterministic

SHAPE, CLASSES, BATCH = (224, 224, 3), 1000, 256
IMAGES, EPOCHS, PEER_STEPS = 4096, 5, 40
SCHEMA = Schema(kind="image", classes=tuple(map(str, range(CLASSES))), image_shape=SHAPE)
SMALL = {"hidden": (384,), "depth": 12, "heads": 6, "patch": 16}
TRAINING = {"shards": 1, "slices": 1, "epochs": EPOCHS, "batch_size": BATCH, "learning_rate": 1e-4}
RECIPE = write_out(RecipeChoices(arch="vit", shift=0, warp=0, **SMALL, **TRAINING), SCHEMA, 1)


def seconds(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - started


def floats(pixels_BHWC: torch.Tensor) -> torch.Tensor:
    return (pixels_BHWC / 255).permute(0, 3, 1, 2)


def plain_training(pixels_NHWC: torch.Tensor, labels_N: torch.Tensor, repeatable: bool) -> float:
    """Warm steps alone, on images that are already on the GPU."""
    module = Vit(RECIPE, SCHEMA).module().cuda()
    optimizer = torch.optim.AdamW(module.parameters(), RECIPE.learning_rate, fused=True)
    batches = list(zip(pixels_NHWC.cuda().split(BATCH), labels_N.cuda().split(BATCH), strict=True))

    def steps(count: int) -> None:
        for step in range(count):
            pixels_BHWC, labels_B = batches[step % len(batches)]
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16):
                loss = functional.cross_entropy(module(floats(pixels_BHWC)), labels_B)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(module.parameters(), Vit.clip)
            optimizer.step()

    with deterministic() if repeatable else nullcontext():
        steps(4)
        return PEER_STEPS * BATCH / seconds(lambda: steps(PEER_STEPS))


@torch.no_grad()
def plain_inference(module: torch.nn.Module, pixels_NHWC: torch.Tensor) -> float:
    def answer() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            logits = [module(floats(part.cuda())) for part in pixels_NHWC.split(BATCH)]
        torch.cat(logits).float().softmax(1).cpu()

    return IMAGES / min(seconds(answer) for _ in range(3))


def main() -> None:
    random = np.random.default_rng(0)
    pixels_ND = random.integers(256, size=(IMAGES, np.prod(SHAPE)), dtype=np.uint8)
    labels_N = random.integers(CLASSES, size=IMAGES)
    examples = Examples(pixels_ND, np.empty((IMAGES, 0)))
    pixels_NHWC = torch.from_numpy(pixels_ND).view(-1, *SHAPE)
    free, fixed = (
        plain_training(pixels_NHWC, torch.from_numpy(labels_N), repeatable)
        for repeatable in (False, True)
    )
    torch.cuda.empty_cache()

    vit, learned = Vit(RECIPE, SCHEMA), []
    ((stage,),) = plan(RECIPE, SCHEMA, [Slice(Shard("public", 0), 0, b"", IMAGES)])
    lessons = [Lesson(stage, None, examples, labels_N)]
    first = seconds(lambda: learned.extend(vit.train(lessons, "cuda")))
    again = seconds(lambda: learned.extend(vit.train(lessons, "cuda")))
    checkpoint = learned[0].checkpoint
    later = seconds(lambda: vit.train([Lesson(stage, checkpoint, examples, labels_N)], "cuda"))
    asked = min(seconds(lambda: vit.predict(checkpoint, examples, "cuda")) for _ in range(3))
    module = vit.loaded(checkpoint, "cuda").requires_grad_()  # so that autocast keeps its casts

    rows = {
        "Training: plain PyTorch, warm steps": free,
        "Training: plain PyTorch with deterministic algorithms, warm steps": fixed,
        "Training: `vit`, a whole first stage, with its capture": IMAGES * EPOCHS / first,
        "Training: `vit`, a whole later stage": IMAGES * EPOCHS / later,
        "Inference: plain PyTorch, images on the GPU": plain_inference(module, pixels_NHWC.cuda()),
        "Inference: plain PyTorch, images on the host": plain_inference(module, pixels_NHWC),
        "Inference: `vit`, images and checkpoint on the host": IMAGES / asked,
    }
    size = sum(weight.numel() for weight in module.parameters())
    print(f"{size / 1e6:.1f}M parameters, batch {BATCH}. {vit.backend('cuda').fingerprint}\n")
    print("| | Images a second |\n| --- | --- |")
    for name, rate in rows.items():
        print(f"| {name} | {rate:,.0f} |")
    same = checkpoint.digest() == learned[1].checkpoint.digest()
    print(f"\nDeterministic algorithms cost {1 - fixed / free:.1%} of plain PyTorch's speed.")
    print(f"Training the stage again ({again:.1f} s) gave {'the same' if same else 'OTHER'} bits.")


if __name__ == "__main__":
    main()
