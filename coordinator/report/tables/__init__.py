"""The report's tables, computed from the aggregates that clinics have released."""
