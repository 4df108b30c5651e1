"""Likelihoods, their solver, flexible bases, score tests and resampling, on plain arrays."""
