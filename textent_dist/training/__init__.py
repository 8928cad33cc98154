"""Training: initialisation, the order of examples, the loop, ranks and checkpoints."""
