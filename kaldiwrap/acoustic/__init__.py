"""Acoustic models: GMMs and TDNNs, their scorers, statistics, feature transforms, trees and alignment."""
