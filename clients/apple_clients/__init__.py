"""The Python SDK and the command line."""

from apple.errors import AppleError
from apple_clients.client import Client
from apple_clients.errors import ApiError, ErasureFailed, JobFailed, Unreachable

__all__ = ["ApiError", "AppleError", "Client", "ErasureFailed", "JobFailed", "Unreachable"]
