"""Feature extraction: MFCCs, CMVN, encoder outputs, VAD, endpointing and diarization."""
