"""A rail's precision and recall at each threshold."""

from collections.abc import Sequence
from typing import Any

_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)


def by_threshold(results: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Compute each rail's precision and recall at each threshold.

    An outage is neither a hit nor a miss, and is left out.
    """
    rows = []
    for rail in sorted({result["rail"] for result in results}):
        judged = [r for r in results if r["rail"] == rail and r["probability"] is not None]
        bad = sum(result["flag"] for result in judged)
        for threshold in _THRESHOLDS:
            flagged = [result["flag"] for result in judged if result["probability"] >= threshold]
            rows.append(
                {
                    "rail": rail,
                    "threshold": threshold,
                    "flagged": len(flagged),
                    "precision": round(sum(flagged) / len(flagged), 3) if flagged else None,
                    "recall": round(sum(flagged) / bad, 3) if bad else None,
                }
            )
    return rows
