"""Telling a node's owner why the SuperLink turns its signature down: most often, the clock."""

import os
import sys
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import NoReturn

import httpx
from flwr.common.constant import SYSTEM_TIME_TOLERANCE, TIMESTAMP_HEADER, TIMESTAMP_TOLERANCE
from flwr.supercore.protobuf.client import ProtobufCall, ProtobufRequestContext
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

_ALLOWED = f"at most {SYSTEM_TIME_TOLERANCE} s ahead of it or {TIMESTAMP_TOLERANCE} s behind"


class CheckedSigning(NodeAuthHttpInterceptor):
    """Signs a node's calls, and exits 1 on a 401, which Flower would turn into an exit 0."""

    def intercept(self, context: ProtobufRequestContext, call_next: ProtobufCall) -> httpx.Response:
        try:
            response = super().intercept(context, call_next)
        except httpx.ConnectError as error:
            if "not yet valid" in str(error) or "has expired" in str(error):
                _fail(f"the SuperLink's certificate is not valid by this host's clock: {error}")
            raise
        if response.status_code == httpx.codes.UNAUTHORIZED:
            _fail(why_unauthorised(response))
        return response


def why_unauthorised(response: httpx.Response) -> str:
    """Explain a 401, by comparing this host's clock with the SuperLink's."""
    signed = datetime.fromisoformat(response.request.headers[TIMESTAMP_HEADER])
    try:
        ahead = (signed - parsedate_to_datetime(response.headers.get("date", ""))).total_seconds()
    except (ValueError, TypeError):
        ahead = 0
    if -TIMESTAMP_TOLERANCE < ahead < SYSTEM_TIME_TOLERANCE:
        return (
            "the SuperLink turned this node down: it has restarted, or does not know the node's "
            f"key, or this host's clock is not {_ALLOWED}"
        )
    return (
        f"this host's clock is about {abs(ahead):,.0f} s {'ahead of' if ahead > 0 else 'behind'} "
        f"the SuperLink's, and may be {_ALLOWED}: set both clocks"
    )


def _fail(reason: str) -> NoReturn:
    print(f"error: {reason}", file=sys.stderr, flush=True)
    os._exit(1)  # The call may be on any of Flower's threads.
