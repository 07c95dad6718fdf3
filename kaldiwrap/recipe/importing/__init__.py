"""Importing a GMM experiment that Kaldi's scripts trained."""
