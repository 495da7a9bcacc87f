"""From a phrase in any language to an ontology's concept."""
