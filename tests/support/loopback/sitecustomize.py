"""Keeps Dask from looking up its own address, which it does by pointing a socket at a public host.

`get_ip` and `get_ipv6` are imported by name all over `distributed`, but both go through `distributed.utils._get_ip`, so
replacing that covers every importer. With this folder on PYTHONPATH, a worker runs it before any code of Dask's.
"""

import os
import traceback


def loopback_only(host, port, family):
    return "127.0.0.1"


try:
    import distributed.utils

    for lookup in (distributed.utils.get_ip, distributed.utils.get_ipv6):
        lookup = getattr(lookup, "__wrapped__", lookup)
        if "_get_ip" not in lookup.__code__.co_names:
            raise RuntimeError("Dask has changed how it finds its address. Read its source, and update this file.")
    distributed.utils._get_ip = loopback_only
except BaseException:
    if __name__ != "sitecustomize":
        raise
    # Python would print the error and carry on, with the lookup still in place.
    traceback.print_exc()
    os._exit(1)
