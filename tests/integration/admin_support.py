"""Reads a daemon's log and its admin endpoint, as a collector and a scraper do."""

import http.client
import re
import time

ADMIN = ("--admin-listen", "127.0.0.1:0")
_FIELD = r'(\w+)=("(?:[^"\\]|\\.)*"|[^ "]+)'
_LINE = re.compile(rf"\d{{4}}-\d\d-\d\dT[\d:.]{{12}}Z (info|warning|error)((?: {_FIELD})+)")


def wait_until(condition):
    give_up = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < give_up
        time.sleep(0.02)
    return found


def log_fields(line):
    """The level and the fields, of which the quoted ones keep their escapes."""
    match = _LINE.fullmatch(line)
    assert match, line
    fields = {key: value.strip('"') for key, value in re.findall(_FIELD, match[2])}
    return {"level": match[1], **fields}


class Admin:
    def __init__(self, log):
        """Finds the endpoint in the text of a log."""
        self.address = re.search(r'event=admin_listening address="(.*)"', log)[1]
        host, port = self.address.split(":")
        self.where = (host, int(port))

    def get(self, path, method="GET"):
        connection = http.client.HTTPConnection(*self.where, timeout=60)
        try:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def metrics(self):
        """Values by series, such as `name{label="value"}`."""
        status, text = self.get("/metrics")
        assert status == 200
        samples = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
        return {series: float(value) for series, value in samples}
