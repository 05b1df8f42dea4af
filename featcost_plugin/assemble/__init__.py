"""Run each command's stages, and build its result once from what they found.

For a `Report`, `judgement` retrains and decides, `context` adds what the repo says, and `report` joins them.
"""
