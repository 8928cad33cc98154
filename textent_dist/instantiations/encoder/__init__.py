"""An optional second score for each pair, from a small pretrained transformer that is fine-tuned with LoRA."""
