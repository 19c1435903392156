"""Copies the digits out of scikit-learn, which is slow to import, unless they are there already."""

from pathlib import Path

DIGITS = Path("data/digits.npz")


def main() -> None:
    import numpy as np
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    DIGITS.parent.mkdir(exist_ok=True)
    # An interrupted run must leave no half file under the real name.
    draft = DIGITS.with_name("draft.npz")
    np.savez(draft, images=images / 16, labels=labels)
    draft.replace(DIGITS)


if __name__ == "__main__" and not DIGITS.is_file():
    main()
