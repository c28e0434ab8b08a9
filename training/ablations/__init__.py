"""Trains variants of a recipe with several seeds, and compares them."""
