"""The program that starts each sandboxed command, and answers system calls that need a decision.

It starts with every command, so it imports nothing else of Arbor's, and little of the standard
library.
"""
