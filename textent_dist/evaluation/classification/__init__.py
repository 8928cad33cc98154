"""Text classification: labelled texts, fine-tuning and the baselines."""
