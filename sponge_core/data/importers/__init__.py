"""Importers that turn MIMIC-IV, FHIR, OMOP and public corpora into a table of notes."""
