"""Output formats for transcripts and alignments."""
