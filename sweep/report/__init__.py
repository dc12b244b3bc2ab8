"""The report: one page, and its tables as Markdown and LaTeX, from a sweep's folder alone."""
