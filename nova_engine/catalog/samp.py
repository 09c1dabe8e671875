"""Handing a catalogue to TOPCAT, DS9 or any other program on this desktop's SAMP hub."""

from pathlib import Path
from typing import Any
from xmlrpc.client import Error as RpcError

from nova_engine.errors import NovaError

_LOAD_TABLE = "table.load.votable"
_REPLY_SECONDS = "30"
"""Long enough for TOPCAT to load a large catalogue. SAMP takes numbers as text."""


def send_catalog(path: Path) -> int:
    """Send a VOTable file to every program that takes tables, and return how many loaded it."""
    from pyvo.samp import SAMPHubError, SAMPIntegratedClient, conf

    # Otherwise pyvo contacts an outside address, to choose a host name that a client on this desktop does not need.
    with conf.set_temp("use_internet", False):
        client = SAMPIntegratedClient(name="Nova", callable=False)
    try:
        client.connect()
        try:
            failures = [_offer(client, program, path) for program in client.get_subscribed_clients(_LOAD_TABLE)]
        finally:
            client.disconnect()
    except RpcError as error:
        raise NovaError(f"The SAMP hub did not take the table: {error}") from error
    except (SAMPHubError, OSError) as error:
        raise NovaError("No SAMP hub is running. Start TOPCAT or DS9, and send again.") from error
    if not failures:
        raise NovaError("No program on the SAMP hub takes tables. Start TOPCAT or DS9, and send again.")
    if None not in failures:
        raise NovaError(f"No program on the SAMP hub loaded the table: {'; '.join(map(str, failures))}")
    return failures.count(None)


def _offer(client: Any, program: str, path: Path) -> str | None:
    """Ask one program to load the table. Return why it did not, or None if it did."""
    parameters = {"url": path.resolve().as_uri(), "name": path.name, "table-id": path.name}
    try:
        # A call waits for its reply. A notification would be lost if Nova left the hub before it arrived.
        reply = client.call_and_wait(program, {"samp.mtype": _LOAD_TABLE, "samp.params": parameters}, _REPLY_SECONDS)
    except RpcError as error:
        return str(error)
    if reply.get("samp.status") in ("samp.ok", "samp.warning"):  # A warning is a success with a remark.
        return None
    return str(reply.get("samp.error", {}).get("samp.errortxt", "it gave no reason"))
