"""Tests of whether one set of variables predicts the outcome alike in all environments."""
