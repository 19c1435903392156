"""An executor's search for the values of some settings. Start reading at `tuner.py`."""
