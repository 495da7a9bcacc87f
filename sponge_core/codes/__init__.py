"""Code systems: CCSR, ICD-10 and the public titles of their codes."""
