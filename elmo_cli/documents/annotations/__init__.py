"""What can be known about a text, a file for each kind. `base.py` says what a kind has to provide."""
