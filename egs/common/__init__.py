"""Data preparation shared by the recipes, each of which links to this directory."""
