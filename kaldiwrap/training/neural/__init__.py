"""Training of a TDNN head on a frozen encoder's outputs, from GMM alignments."""
