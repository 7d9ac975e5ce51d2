# Source this from the root of the checkout. It makes .venv, installs Coldframe with its test
# tools whenever pyproject.toml has changed, and activates the environment.
{
    cmp -s pyproject.toml .venv/installed.toml || {
        python3 -m venv .venv &&
            .venv/bin/python -m pip install --quiet "torch==2.13.0" --editable ".[dev]" &&
            cp pyproject.toml .venv/installed.toml
    }
} && . .venv/bin/activate
