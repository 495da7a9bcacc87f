"""Term normalization: mapping a phrase in any language to a concept of an ontology.

Start at `workflows`, the public functions. `model` trains and runs one of three scorers: zero-shot
(in `scorer`), `quick_form` (the default) or `paper_form`.
"""
