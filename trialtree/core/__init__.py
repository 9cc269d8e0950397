"""The building blocks of a trainable: stages, blobs, configs and errors.

This package imports no other part of trialtree.
"""
