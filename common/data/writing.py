"""CSV output."""

from pathlib import Path
from typing import TextIO

import pandas as pd

from common.storage import replacing


def write_csv(frame: pd.DataFrame, target: str | Path | TextIO) -> None:
    if isinstance(target, str | Path):
        with replacing(Path(target)) as temporary:
            frame.to_csv(temporary, index=False)
    else:
        frame.to_csv(target, index=False)
