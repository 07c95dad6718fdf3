"""Speaker adaptation: fMLLR of features, MLLR and MAP of GMM means, and adaptation of an encoder head."""
