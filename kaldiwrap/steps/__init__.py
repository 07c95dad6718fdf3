"""Replacements for the scripts in Kaldi's `steps/`, which read and write Kaldi's directory layouts."""
