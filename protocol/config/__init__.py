"""Reading YAML settings into pydantic models, with errors that name the line and the fix."""
