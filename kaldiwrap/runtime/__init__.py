"""Kaldi processes, parallel jobs, clusters and the stage cache; independent of speech."""
