"""Forced alignment of transcripts, which may be long or inexact."""
