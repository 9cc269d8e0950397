"""What a result depends on: the code that it reaches, and the inputs that it was seen to read."""
