"""Decoding, forced alignment and speaker adaptation with a saved model."""
