"""Segments that follow the data: what a forget costs, and recipes that make it cheaper."""
