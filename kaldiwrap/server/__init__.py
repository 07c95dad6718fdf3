"""Streaming recognition over WebSocket, in the Vosk server protocol."""
