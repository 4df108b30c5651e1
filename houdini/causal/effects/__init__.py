"""The effect of an intervention, with its interval."""
