"""The processes that do the heavy work, so that the API stays responsive."""
