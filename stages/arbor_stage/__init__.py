"""Runs the steps of an evaluation, and reads its score. It needs Python 3.9 and nothing else.

Start reading at `steps.py`. `reader.py` finds the candidates for the score in a command's output,
and `choice.py` takes one of them or refuses.

Each step is a new process, so what few steps need is imported late, and patterns stay strings
until `re` first uses them.
"""
