"""Scoring: word error rate (WER), language identification accuracy, calibration and significance tests."""
