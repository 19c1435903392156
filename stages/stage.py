"""Runs one step of an evaluation, and turns what it reports into a metrics file.

DVC runs this from the repository's root as `python3 -I -S stage.py STEP`, where STEP is prepare,
setup, train, produce or score. The commands are in eval.json and the parameters in params.json,
both beside this file. The code is in arbor_stage/, and needs Python 3.9 and nothing else.
"""

import sys
from pathlib import Path

HERE = Path(__file__).absolute().parent
# A study writes the package here, compiled, before each step. So no step pays for compiling it,
# and none imports what an earlier one left in this folder.
COMPILED = HERE / "compiled.zip"

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    sys.path.append(str(COMPILED if COMPILED.exists() else HERE))

    from arbor_stage.steps import main

    main(HERE, sys.argv[1:])
