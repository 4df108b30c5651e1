"""Program synthesis: `pipeline.py` lists a run's stages, and each subpackage holds one."""
