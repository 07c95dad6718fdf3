"""Diagnostics and reports for a saved model on a transcribed corpus."""
