"""Makes notebooks whose stored outputs show a row that nobody may see."""

import json

ROW = "held-out-row-4711"


def code(source, **more):
    output = {"name": "stdout", "output_type": "stream", "text": [f"{ROW}\n"]}
    stored = {"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": [output]}
    return stored | {"source": source.splitlines(keepends=True)} | more


def markdown(source):
    return {"cell_type": "markdown", "metadata": {}, "source": source.splitlines(keepends=True)}


def notebook(*cells, indent=1):
    """Return a notebook's text. A cell that is given as a text is code."""
    stored = [code(cell) if isinstance(cell, str) else cell for cell in cells]
    stored = [{"id": f"cell-{number}"} | cell for number, cell in enumerate(stored, start=1)]
    metadata = {"authors": ["me"], "widgets": {"state": ROW}}
    whole = {"cells": stored, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(whole, indent=indent) + "\n"
