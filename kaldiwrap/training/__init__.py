"""Acoustic training: one loop, driven by a schedule."""
