"""One module for each stage, so that an edit reruns only what it can change.

Trial drivers import these modules, so each imports torch inside its stage.
"""
