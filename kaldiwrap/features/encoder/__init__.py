"""Whisper's frozen encoder as a feature extractor, run by CTranslate2."""
