"""Grapheme-to-phoneme (G2P) models, trained on a pronunciation dictionary in any script."""

from kaldiwrap.lexicon.g2p.evaluation import G2pAccuracy, evaluate
from kaldiwrap.lexicon.g2p.model import G2pModel, Prediction, load, train

__all__ = ["G2pAccuracy", "G2pModel", "Prediction", "evaluate", "load", "train"]
