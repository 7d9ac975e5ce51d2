"""Reports: one offline page, with the same figures and tables as files."""
