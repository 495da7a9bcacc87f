"""The frozen backbone. A text goes from `tokenization` through `frozen_layers` to `cache`."""
