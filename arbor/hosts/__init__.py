"""Runs a whole study on another machine over SSH, and keeps a copy of it at home.

The study there is an ordinary one, and so is its copy. `departure.py` sends it off, `machine.py`
answers on the host, and `courier.py` brings the copy home for as long as it runs.
"""
