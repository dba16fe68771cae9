# The fast checks of `make lint`, with the tool versions that are pinned in .venv.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: unsupported
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: unsupported
        types: [python]
      - id: vocabulary
        name: vocabulary
        entry: .venv/bin/python scripts/check_vocabulary.py
        language: unsupported
        types: [python]
      - id: import-linter
        name: import-linter
        entry: .venv/bin/lint-imports
        language: unsupported
        files: ^(src/|pyproject\.toml)
        pass_filenames: false
