"""Using a downloaded or an exported model with no registry."""
