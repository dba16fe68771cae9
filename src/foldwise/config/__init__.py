"""The study file.

`schema` defines its pydantic models and `load` reads it. Fold jobs import only `settings`,
`families`, `tasks` and `decision`, which need only the standard library.
"""
