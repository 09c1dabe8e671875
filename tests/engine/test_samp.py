"""Sending a catalogue to a SAMP hub that the test starts on this machine."""

import pytest
from pyvo.samp import SAMPHubServer, SAMPIntegratedClient, conf

from nova_engine.catalog.samp import send_catalog
from nova_engine.errors import NovaError


@pytest.fixture
def join_hub(tmp_path, monkeypatch):
    """Starts a hub, and gives a function that joins a program which always replies the same."""
    monkeypatch.setenv("SAMP_HUB", f"std-lockurl:{(tmp_path / 'hub.lock').as_uri()}")
    programs = []

    def join(reply):
        programs.append(program := SAMPIntegratedClient(addr="127.0.0.1"))
        program.connect()
        program.bind_receive_call("table.load.votable", lambda _key, _sender, call, *_: program.reply(call, reply))

    with conf.set_temp("use_internet", False):
        hub = SAMPHubServer(addr="127.0.0.1", web_profile=False)
        hub.start()
        yield join
        for program in programs:
            program.disconnect()
        hub.stop()


def test_only_a_program_that_loads_the_table_counts(join_hub, tmp_path):
    join_hub({"samp.status": "samp.error", "samp.error": {"samp.errortxt": "out of heap"}})
    with pytest.raises(NovaError, match="out of heap"):
        send_catalog(tmp_path / "a.vot")
    join_hub({"samp.status": "samp.ok", "samp.result": {}})
    assert send_catalog(tmp_path / "a.vot") == 1


def test_the_client_is_made_with_pyvos_look_up_of_an_outside_address_off(monkeypatch, tmp_path):
    def client(**_options):
        raise NovaError(f"use_internet is {conf.use_internet}")

    monkeypatch.setattr("pyvo.samp.SAMPIntegratedClient", client)
    with pytest.raises(NovaError, match="use_internet is False"):
        send_catalog(tmp_path / "a.vot")
