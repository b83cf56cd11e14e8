"""Trainers that give a shard the same bits alone as among others."""
