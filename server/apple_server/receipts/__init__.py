"""Receipts: what became of each copy of erased data, signed."""
