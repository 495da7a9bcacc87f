"""Term normalization: mapping a phrase in any language to a concept of an ontology."""
