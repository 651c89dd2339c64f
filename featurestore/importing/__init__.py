"""Takes in the feature files of SwinTextSpotter and VinVL."""
