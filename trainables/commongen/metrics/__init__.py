"""CommonGen's official metrics, as local `evaluate` modules. All report on the paper's scale."""
