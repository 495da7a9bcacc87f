"""The SPONGE paper's analyses, from the aggregates that clinics have released."""
