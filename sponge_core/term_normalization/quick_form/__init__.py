"""The default term model: retrieve candidate concepts, then rerank them, on a frozen backbone."""
