"""Jinja2 templates for the files that kaldiwrap writes."""
