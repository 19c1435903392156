"""Every guess that Arbor makes from a name or a command line, in place of a setting.

A guess takes names and text, and returns plain values, such as patterns as in `.gitignore`. Its
caller acts on those as it would on the user's own setting. Nothing here touches git or the disk,
or imports more than the standard library.
"""
