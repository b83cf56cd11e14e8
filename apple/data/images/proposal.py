"""The schema that the images of a first upload suggest."""

from collections.abc import Sequence

from apple.data.classes import Labels, proposed_classes
from apple.data.images.image_set import ImageSet
from apple.data.options import ReadOptions, SchemaHints
from apple.data.schema import Schema
from apple.errors import SchemaError


def propose_for_images(
    sets: Sequence[ImageSet], hints: SchemaHints, options: ReadOptions
) -> Schema:
    if set(hints.names) - {hints.target}:
        raise SchemaError(
            "Images have no columns. Leave out --id-column, --subject-column, --source-column, "
            "--text-column, --ignore and --type."
        )
    target = hints.target or "label"
    task = hints.task or "classify"
    classes: tuple[str, ...] = ()
    if task == "classify":
        labels = Labels(options, target)
        names = (name for images in sets for name in images.labels().parsed(labels.name))
        classes = proposed_classes(names, target, options)
    shapes = [images.shape() for images in sets]
    shape = (*shapes[0][:2], max(channels for _, _, channels in shapes))
    return Schema.checked(
        {"kind": "image", "task": task, "target": target, "classes": classes, "image_shape": shape}
    )
