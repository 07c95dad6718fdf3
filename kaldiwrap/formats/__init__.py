"""File formats: parsing and serialization. Nothing here starts a process."""
