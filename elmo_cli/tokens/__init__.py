"""Text to words, words to ids, and token data on disk. Nothing here needs torch."""
