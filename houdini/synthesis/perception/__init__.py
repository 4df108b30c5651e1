"""Pretraining one encoder for each image, whose outputs all candidates share."""
