"""Explanations: which words of a note support each predicted diagnosis."""
