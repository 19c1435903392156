"""Solves 3-SAT by Schöning's random walk.

From a random start, it flips a variable of some false clause, 3n times.
"""

from random import Random


def count_solved(formula: list[list[int]], variables: int, attempts: int, random: Random) -> int:
    # Sets of clauses are the bits of an integer, which is what makes this quick in plain Python.
    satisfied_by = dict.fromkeys(range(-variables, variables + 1), 0)
    for index, clause in enumerate(formula):
        for literal in clause:
            satisfied_by[literal] |= 1 << index

    def walk() -> bool:
        true = [random.choice((name, -name)) for name in range(1, variables + 1)]
        for _ in range(3 * variables + 1):
            false = (1 << len(formula)) - 1
            for literal in true:
                false &= ~satisfied_by[literal]
            if not false:
                return True
            for _ in range(random.randrange(false.bit_count())):
                false &= false - 1
            literal = random.choice(formula[(false & -false).bit_length() - 1])
            true[abs(literal) - 1] = literal
        return False

    return sum(walk() for _ in range(attempts))
