"""Kaldi's installation and the user cache. Generated `path.sh` files import `kaldiwrap.engine.kaldi`."""
