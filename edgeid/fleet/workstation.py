"""Sends requests to a fleet's devices, and queues deletions for those that are offline."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from edgeid.errors import EdgeidError
from edgeid.fleet.controller import Controller
from edgeid.fleet.keys import FleetKey
from edgeid.fleet.protocol import (
    WILDCARD_CHALLENGE,
    CatchUp,
    Command,
    Forget,
    Install,
    Request,
    Result,
    Rollback,
)
from edgeid.fleet.session import RequestSession, decode_response
from edgeid.fleet.workstation_state import (
    RollbackRecord,
    read_workstation_state,
    write_workstation_state,
)
from edgeid.mqtt.topics import Message, build_topic
from edgeid.operations.results import ForgetResult
from edgeid.serialization import codec

type SessionRunner = Callable[[Controller, list[RequestSession]], None]


def _run_silently(controller: Controller, sessions: list[RequestSession]) -> None:
    controller.run_sessions(sessions)


class Workstation:
    """Addresses `devices` or, if there are none, every device with a retained status."""

    def __init__(
        self, controller: Controller, key: FleetKey, devices: Sequence[str] | None
    ) -> None:
        self.controller, self._key, self._state = controller, key, read_workstation_state()
        self.devices = list(dict.fromkeys(devices or sorted(controller.statuses)))
        self._is_whole_fleet = not devices
        unknown_devices = [name for name in self.devices if name not in controller.statuses]
        if unknown_devices or not self.devices:
            subject = f"device {', '.join(unknown_devices)}" if unknown_devices else "any device"
            raise EdgeidError(
                f"the broker has no retained status for {subject}",
                hint="list the known devices with `edgeid fleet`",
                code="device_not_found",
            )
        self._send_pending_deletions()

    def broadcast_request(
        self,
        request: Request,
        data: bytes = b"",
        run_sessions: SessionRunner = _run_silently,
    ) -> list[RequestSession]:
        return self.send_requests(dict.fromkeys(self.devices, request), data, run_sessions)

    def send_requests(
        self,
        requests: Mapping[str, Request],
        data: bytes = b"",
        run_sessions: SessionRunner = _run_silently,
    ) -> list[RequestSession]:
        """Send each device its entry in `requests`, and return the completed sessions."""
        now = time.monotonic()
        sessions = [
            RequestSession(self._key, device, request, data, now)
            for device, request in requests.items()
        ]
        for session in sessions:
            if not self.controller.is_online(session.device):
                result = _build_offline_result("run this again when it is back")
                session.set_result(result, succeeded=False)
        run_sessions(self.controller, sessions)
        return sessions

    def forget_speaker(self, name: str) -> list[RequestSession]:
        """Delete `name`. For a device that does not confirm, the broker retains the request."""
        request = Forget(name, os.urandom(8).hex())
        sessions = self.broadcast_request(request)
        names, recording_ids = [name], list[str]()
        for session in sessions:
            if session.response:
                deletion = decode_response(session, ForgetResult)
                names += deletion.names
                recording_ids += deletion.recordings
            if not self.controller.is_online(session.device):
                session.result = _build_offline_result(f"it will forget {name} when it is back")
        state = self._state
        if self._is_whole_fleet:
            state.tombstones = state.tombstones.add_entries(names, recording_ids)
        self._update_pending_deletions(
            {
                session.device: [*state.pending_requests.get(session.device, []), request]
                for session in sessions
                if not session.succeeded
            }
        )
        return sessions

    def push_bundle(
        self, request: Install, data: bytes, run_sessions: SessionRunner
    ) -> list[RequestSession]:
        """Send `data` to every device. It supersedes an unfinished rollback where it succeeds."""
        sessions = self.broadcast_request(request, data, run_sessions)
        if self._state.rollbacks:
            self._discard_rollbacks(session.device for session in sessions if session.succeeded)
        return sessions

    def roll_back_bundle(self, *, force: bool) -> list[RequestSession]:
        """Swap each device's two bundles or, if any device still has to, finish the last swap."""
        records = self._state.rollbacks
        unfinished_devices = {device for device, record in records.items() if not record.is_done}
        is_rerun = not unfinished_devices.isdisjoint(self.devices)
        for device in self.devices:
            bundle_id, record = self.controller.statuses[device].bundle_id, records.get(device)
            # A device whose bundle has changed again since its rollback starts a new one.
            if not (is_rerun and record and record.to_bundle_id in ("", bundle_id)):
                records[device] = RollbackRecord(bundle_id)
        write_workstation_state(self._state)  # first, because this command may be interrupted
        sessions = self.send_requests(
            {device: Rollback(records[device].from_bundle_id, force) for device in self.devices}
        )
        for session in sessions:
            if session.succeeded:
                record = records[session.device]
                record.is_done = True
                record.to_bundle_id = session.response.decode(errors="replace")
        is_complete = not is_rerun and all(session.succeeded for session in sessions)
        self._discard_rollbacks(self.devices if is_complete else [])
        return sessions

    def _discard_rollbacks(self, devices: Iterable[str]) -> None:
        """Discard the records of `devices`, or all records if no device is left unfinished."""
        for device in devices:
            self._state.rollbacks.pop(device, None)
        if all(record.is_done for record in self._state.rollbacks.values()):
            self._state.rollbacks.clear()
        write_workstation_state(self._state)

    def _send_pending_deletions(self) -> None:
        if pending := self._state.pending_requests:
            sessions = self.send_requests({name: CatchUp(pending[name]) for name in pending})
            self._update_pending_deletions(
                {
                    session.device: [] if session.succeeded else pending[session.device]
                    for session in sessions
                }
            )

    def _update_pending_deletions(self, changes: dict[str, list[Forget]]) -> None:
        """Store `changes`, by device, in the ledger and in retained `CatchUp` commands."""
        pending = self._state.pending_requests | changes
        self._state.pending_requests = {
            device: requests for device, requests in pending.items() if requests
        }
        write_workstation_state(self._state)
        for device, requests in changes.items():
            command = Command("", device, WILDCARD_CHALLENGE, CatchUp(requests))
            payload = self._key.encrypt_and_sign(codec.encode(command)) if requests else b""
            message = Message(build_topic(device, "command"), payload, retain=True)
            self.controller.publish_and_wait(message)


def _build_offline_result(hint: str) -> Result:
    return Result("the device is offline", hint=hint, code="device_offline")
