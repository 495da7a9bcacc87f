"""Code systems and label spaces: ICD, CCSR and MedDRA, and the public titles of their codes."""
