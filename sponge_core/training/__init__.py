"""Training: the genesis from public titles, and fine-tuning on notes."""
