"""The importer for FHIR R4, as bulk NDJSON or Bundles. No URL is ever fetched.

`documents` reads an export twice, so that its resources may come in any order. The first pass
indexes what `references` lead to and how `diagnoses` are linked, and the second reads the
`attachments`.
"""
