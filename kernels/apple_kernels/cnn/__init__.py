"""Train many small convolutional networks at once, each with the same bits as alone."""

from apple_kernels.cnn.fused import can_train, fingerprint, most_runs, train
from apple_kernels.cnn.problem import Augmentation, ConvNet, Optimizer, Run, Trained

__all__ = [
    "Augmentation",
    "ConvNet",
    "Optimizer",
    "Run",
    "Trained",
    "can_train",
    "fingerprint",
    "most_runs",
    "train",
]
