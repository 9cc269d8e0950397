"""Estimating what a sweep will cost before it runs."""
