"""Decides when one of the user's stages need not run. `../stage_cache.py` joins the parts."""
