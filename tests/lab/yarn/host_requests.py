"""Does what a worker's `shutdown`, `reboot`, `install-driver` and `nvidia-smi -r` ask for."""

import threading
import time
import traceback
from contextlib import contextmanager

from ..resets import answer_changes

_DOWN_SECONDS = 3


@contextmanager
def answering_requests(cluster):
    is_over = threading.Event()
    threads = [threading.Thread(target=_serve, args=(cluster, host, is_over)) for host in cluster.nodemanagers]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        is_over.set()
        for thread in threads:
            thread.join()


def _serve(cluster, host, is_over):
    while not is_over.wait(0.2):
        answer_changes(host)
        for request in (path for path in host.requests.iterdir() if not path.suffix):
            try:
                _answer(cluster, host, request)
            except Exception:
                traceback.print_exc()


def _answer(cluster, host, request):
    program, *arguments = request.read_text().split()
    if program == "install-driver" and arguments == ["broken"]:
        host.driver_fault = "not-loaded"
        host.apply()
    elif program == "install-driver" and (arguments[0] != host.driver_version or host.driver_fault):
        host.change_driver(arguments[0])
    request.unlink()
    if program == "reboot" or (program, arguments) == ("shutdown", ["-r", "now"]):
        _reboot(cluster, host)


def _reboot(cluster, host):
    had_datanode = cluster.datanodes and cluster.datanodes.runs_on(host)
    host.is_down = True
    cluster.server.drop_connections(host)
    host.reboots += 1
    host.reboot(start=False)
    time.sleep(_DOWN_SECONDS)
    if had_datanode:
        cluster.datanodes.start(host)
    if not host.stays_down:
        host.power_on()
