"""The model directory: manifest, validation, migration and export."""
