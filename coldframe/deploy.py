"""Deploy a federation as real processes, with Flower's SuperLink and SuperNodes over TLS.

`init` sets a deployment up, and `up` runs it under Docker. A node on another host is made with
`join`, and registered by the operator with `admit`.
"""

from coldframe.api.deploying import admit, init, join, up

__all__ = ["admit", "init", "join", "up"]
