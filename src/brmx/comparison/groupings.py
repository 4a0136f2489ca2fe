"""Resolve the `group=` and `folds=` arguments of cross-validation."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from brmx.design.frames import get_column
from brmx.errors import BrmxError
from brmx.posterior.container import Posterior

type GroupLike = str | ArrayLike  # a grouping factor or column of the fit, or a label for each row


def encode_levels(fit: Posterior, group: GroupLike, argument: str = "group") -> tuple[np.ndarray, np.ndarray]:
    """Return each row's level index, and the levels. `argument` is the name of `group` in error messages."""
    frame = fit.get_training_data()
    groupings = {term.name: term.grouping for term in fit.specification.groups}
    if isinstance(group, str) and group in groupings:
        index = groupings[group].encode_rows(frame)[0]
        if index.ndim > 1:
            raise BrmxError(f"A row belongs to several levels of '{group}'. Pass one column as {argument}=.")
        return index, np.array(groupings[group].levels)
    if isinstance(group, str):
        try:
            group = get_column(frame, group)
        except BrmxError as error:
            raise BrmxError(
                f"{error} A fit keeps only the columns that it uses; for another, pass its values, "
                f"as in {argument}=data[{group!r}]."
            ) from None
    if isinstance(group, pd.Series) and len(group) != len(frame) and group.index.is_unique:
        group = group.reindex(frame.index)  # the fit dropped some rows
    labels = np.asarray(group)
    if labels.shape != (len(frame),) or pd.isna(labels).any():
        raise BrmxError(
            f"{argument} must have one value, not missing, for each of the fit's {len(frame)} rows."
        )
    codes, levels = pd.factorize(labels)
    return codes, np.asarray(levels).astype(str)
