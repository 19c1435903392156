"""Each command's arguments and help, in one module for each family of commands.

`arbor --help` and every command import all of these modules. So at their top they import nothing of
Arbor's but `arbor.cli.options`, and each command imports its operation when it runs.
"""
