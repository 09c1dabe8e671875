"""Handing a catalogue to TOPCAT, DS9 or any other program on this desktop's SAMP hub."""

from pathlib import Path
from xmlrpc.client import Error as RpcError

from nova_engine.errors import NovaError

_MESSAGE, _PATIENCE = "table.load.votable", "30"


def send_catalog(path: Path) -> int:
    """Send a VOTable file, and return how many programs took it."""
    from pyvo.samp import SAMPHubError, SAMPIntegratedClient

    client = SAMPIntegratedClient(name="Nova", callable=False)
    message = {"url": path.resolve().as_uri(), "name": path.name, "table-id": path.name}
    try:
        client.connect()
        try:
            takers = client.get_subscribed_clients(_MESSAGE)
            # A notification is lost if its sender has left the hub before it arrives.
            for taker in takers:
                client.call_and_wait(taker, {"samp.mtype": _MESSAGE, "samp.params": message}, _PATIENCE)
        finally:
            client.disconnect()
    except RpcError as error:
        raise NovaError(f"A program on the SAMP hub did not take the table: {error}") from error
    except (SAMPHubError, OSError) as error:
        raise NovaError("No SAMP hub is running. Start TOPCAT or DS9, and send again.") from error
    if not takers:
        raise NovaError("No program on the SAMP hub takes tables. Start TOPCAT or DS9, and send again.")
    return len(takers)
