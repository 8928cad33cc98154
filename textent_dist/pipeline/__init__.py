"""The whole of `textent train`: from a corpus, through training, to a saved model."""
