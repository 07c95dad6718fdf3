"""Decoding: HCLG graphs, decoders, lattices, confidence and unsupervised speaker adaptation."""
