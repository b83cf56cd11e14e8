"""A package's module as an architecture, for images or for a table."""

from abc import abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from apple.data.schema import Schema
from apple.errors import RecipeError
from apple.models.architecture import Backend, Learned, Lesson
from apple.models.features import Examples
from apple.models.module.packages import plugin
from apple.models.module.trial import FaultError, try_out
from apple.models.nets.descent import Tensors
from apple.models.nets.images import ImageNet
from apple.models.nets.supervised import Supervised
from apple.models.nets.tables import TableNet
from apple.recipe import Device, Recipe

_passed: set[tuple[str, tuple[int, ...], int, str, int, Device]] = set()
"""The trials that this process need not hold again. They see no record."""


class OwnModule(Supervised[Examples]):
    poison = True

    @property
    @abstractmethod
    def example_shape(self) -> tuple[int, ...]: ...

    def module(self) -> nn.Module:
        made = plugin(self.recipe.module).build(self.example_shape, self.outputs)
        if not isinstance(made, nn.Module):
            raise self._refusal(f"its entry point gives a {type(made).__name__}. Return a module")
        return made

    def forward(self, module: nn.Module, inputs: Tensors) -> Tensor:
        outputs: object = super().forward(module, inputs)
        needed = [len(inputs[0]), self.outputs]
        if isinstance(outputs, Tensor) and list(outputs.shape) == needed:
            return outputs
        found = list(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        meaning = "value" if self.schema.task == "regress" else "logits"
        raise self._refusal(
            f"for inputs of the shape {[needed[0], *self.example_shape]} it gives {found}. "
            f"Return one tensor of the shape {needed}, with each row's {meaning}"
        )

    def versions(self) -> list[str]:
        return [plugin(self.recipe.module).package]

    def backend(self, device: Device) -> Backend:
        self._admit(device)
        return super().backend(device)

    def train(self, lessons: Sequence[Lesson[Examples]], device: Device) -> list[Learned]:
        self._admit(device)
        return super().train(lessons, device)

    def _admit(self, device: Device) -> None:
        recipe, task = self.recipe, self.schema.task
        trial = recipe.module, self.example_shape, self.outputs, task, recipe.batch_size, device
        if trial in _passed:
            return
        try:
            try_out(self, plugin(recipe.module).root, device)
        except FaultError as fault:
            raise self._refusal(str(fault)) from fault
        _passed.add(trial)

    def _refusal(self, reason: str) -> RecipeError:
        name = self.recipe.module
        return RecipeError(f'The module "{name}" of {plugin(name).package} is refused: {reason}.')


class ForImages(OwnModule, ImageNet):
    @property
    def example_shape(self) -> tuple[int, ...]:
        height, width, channels = self.shape
        return channels, height, width

    def prepared(self, pixels_BHWC: Tensor) -> Tensor:
        """Laid out as torch does by default, since a module may call `view`."""
        return super().prepared(pixels_BHWC).contiguous()


class ForTables(OwnModule, TableNet):
    @property
    def example_shape(self) -> tuple[int, ...]:
        return (self.width,)


def own_module(recipe: Recipe, schema: Schema) -> OwnModule:
    return ForImages(recipe, schema) if schema.image_shape else ForTables(recipe, schema)
