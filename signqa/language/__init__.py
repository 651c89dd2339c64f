"""Vietnamese beyond its normal form: syllables, their parts, words and colour names."""
