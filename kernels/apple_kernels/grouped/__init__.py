"""Dense layers of any shape for all shards at once, on Hopper: their training, and their vote."""

from apple_kernels.grouped.jury import Jury
from apple_kernels.grouped.voting import can_vote, fingerprint, vote

__all__ = ["Jury", "can_vote", "fingerprint", "vote"]
