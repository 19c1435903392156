"""The autoresearch loop: try one change, keep it if it wins, and go on from the best.

In your repository:

python autoresearch_loop.py IDEAS_FILE AGENT_COMMAND [KEY=VALUE ...]
"""

import sys
from pathlib import Path

import arbor

ATTEMPTS = 2  # the crash policy: one repair, and then the next idea


def main(ideas_file: str, agent: str, *settings: str) -> None:
    lines = Path(ideas_file).read_text(encoding="utf-8").splitlines()
    ideas = [line for line in lines if line.strip()]
    with arbor.open_study(*settings) as study:
        while ideas and not study.stop_reason:
            node = study.propose(ideas.pop(0))
            for _ in range(ATTEMPTS):
                with study.work(node) as work:  # on leaving: commit, measure, gate
                    work.report = work.run(agent, stdin=work.brief, login=True).text
                result = work.result
                print(node, result.outcome, result.dev, work.experiment.hypothesis, sep="\t")
                if result.outcome != "crashed" or study.stop_reason:
                    break
    print(f"The best code is on {study.trunk}. See {study.report}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
