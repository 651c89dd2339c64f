"""The `signqa` command. Modules here import the models inside functions, to keep `--help` fast."""
