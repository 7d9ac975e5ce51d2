# Source this from the root of the checkout. It makes .venv, installs Coldframe with its test
# tools whenever pyproject.toml has changed, and activates the environment. In this shell Flower
# and Ray then send no telemetry, look for no update and install nothing.
export FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 RAY_USAGE_STATS_ENABLED=0
export FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION=1
{
    cmp -s pyproject.toml .venv/installed.toml || {
        python3 -m venv .venv &&
            .venv/bin/python -m pip install --quiet "torch==2.13.0" --editable ".[dev]" &&
            cp pyproject.toml .venv/installed.toml
    }
} && . .venv/bin/activate
