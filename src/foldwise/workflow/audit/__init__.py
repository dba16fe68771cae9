"""`foldwise audit`: test a finished run for data leakage."""
