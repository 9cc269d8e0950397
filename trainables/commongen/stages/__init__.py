"""The stages. Each has its own module, because a stage key covers the whole module's code."""
