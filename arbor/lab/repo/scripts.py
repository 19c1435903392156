"""The command-line functions of `arbor.guesses.commands`, for those who import them from here."""

from arbor.guesses.commands import scripts as scripts, words as words
