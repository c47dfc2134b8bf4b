import pytest

from edgeid.errors import ConfirmationRequiredError, EdgeidError, get_error_details
from edgeid.operations import rpc
from edgeid.operations.access import open_device, serve_device
from edgeid.serialization import codec


def test_control_socket_preserves_error_code_message_and_hint(data_directory):
    errors = []
    with serve_device(data_directory, iter) as local, open_device(data_directory) as remote:
        assert isinstance(remote, rpc.RemoteDevice)
        for device in (local, remote):
            with pytest.raises(EdgeidError) as raised:
                device.forget_speaker("Eve", False)
            errors.append(get_error_details(raised.value))
    assert errors[0] == errors[1]
    assert errors[0].code == "speaker_not_found"


def test_reply_reads_error_without_hint_or_code_from_older_daemon():
    reply = codec.decode(codec.encode({"value": None, "error": "no", "is_doubt": True}), rpc.Reply)
    with pytest.raises(ConfirmationRequiredError, match="no"):
        reply.raise_for_error()
