"""A study's report: one offline HTML page, its results as JSON, and its tables. See `writer`."""
