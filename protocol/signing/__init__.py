"""Keys and signatures, and the signed records that prove where a checkpoint came from."""
