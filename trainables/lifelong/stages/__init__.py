"""The lifelong stages. Each has its own module, so that an edit reruns only what it affects.

Trial drivers import these modules, so each stage imports torch inside its function.
"""
