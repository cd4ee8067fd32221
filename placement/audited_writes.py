"""Whether this process may change a cluster only inside a job.

Every process of Zonewise turns this on. Another program that calls `placement.kube.write` has no jobs, and does not.
"""

import threading
from typing import Any

required = threading.Event()


def require(**_: Any) -> None:
    required.set()
