"""Kaldi lang directories: symbol tables, HMM topology, tree questions, and the L and G FSTs."""
