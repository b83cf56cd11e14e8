"""Frozen pretrained networks that turn an image or a text into features."""
