"""Hyperparameter search: Optuna proposes points, and the winner is confirmed."""
