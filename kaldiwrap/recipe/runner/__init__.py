"""Recipe files: parsing, running and scaffolding."""
