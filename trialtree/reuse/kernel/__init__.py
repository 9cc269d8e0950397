"""The supervisor, a process that sees each use of a path by means of ptrace and seccomp.

It starts once for each step, so these modules import only each other and the standard library.
"""
