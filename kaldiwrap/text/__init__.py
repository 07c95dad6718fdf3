"""Text normalisation, text conditioning for language models, and text language identification."""
