"""Shows the contents of the store in MLflow."""
