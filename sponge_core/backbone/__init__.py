"""The frozen encoder: loading, tokenization, quantization and the cache of encodings."""
