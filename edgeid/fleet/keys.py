"""A fleet's keys.

Only the workstation has the signing key, and devices have the verify key, so a stolen device cannot
command the others. Both have a shared secret, which encrypts all traffic through the broker.
"""

import os
from pathlib import Path
from typing import Self

from msgspec import Struct, field
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox
from nacl.signing import SigningKey, VerifyKey

from edgeid.bundle.format import read_model_file
from edgeid.errors import EdgeidError
from edgeid.serialization.file_format import FileFormat, return_unchanged
from edgeid.serialization.paths import path_exists

_KEY_MISMATCH_HINT = "run `edgeid setup --trust` on the device with this workstation's device.key"


class DeviceKey(Struct, frozen=True):
    shared_secret: bytes = field(name="secret")
    verify_key: bytes = field(name="verifier")

    def encrypt_message(self, plaintext: bytes) -> bytes:
        return bytes(SecretBox(self.shared_secret).encrypt(plaintext))

    def decrypt_message(self, ciphertext: bytes) -> bytes:
        try:
            return SecretBox(self.shared_secret).decrypt(ciphertext)
        except CryptoError:
            raise EdgeidError(
                "decryption failed: the message was tampered with, or uses another fleet's key",
                hint=_KEY_MISMATCH_HINT,
                code="decryption_failed",
            ) from None

    def verify_signature(self, signed_message: bytes) -> bytes:
        """Return `signed_message` without its signature, or raise EdgeidError."""
        try:
            return VerifyKey(self.verify_key).verify(signed_message)
        except (CryptoError, ValueError):
            raise EdgeidError(
                "invalid signature: the command was tampered with, or signed by a key that "
                "does not match the device's trusted_key_file",
                hint=_KEY_MISMATCH_HINT,
                code="invalid_signature",
            ) from None


class FleetKey(Struct, frozen=True):
    signing_key: bytes = field(name="signer")
    device_key: DeviceKey = field(name="device")

    @classmethod
    def from_random(cls) -> Self:
        signing_key = SigningKey.generate()
        device_key = DeviceKey(os.urandom(SecretBox.KEY_SIZE), bytes(signing_key.verify_key))
        return cls(bytes(signing_key), device_key)

    def encrypt_and_sign(self, plaintext: bytes) -> bytes:
        return bytes(SigningKey(self.signing_key).sign(self.device_key.encrypt_message(plaintext)))


FLEET_KEY_FORMAT: FileFormat[FleetKey] = FileFormat(
    b"EDGEFK",
    "a fleet key",
    "use the fleet.key from `edgeid keys`",
    {1: (FleetKey, return_unchanged)},
)
DEVICE_KEY_FORMAT: FileFormat[DeviceKey] = FileFormat(
    b"EDGEDK",
    "a device key",
    "use the device.key from `edgeid keys`",
    {1: (DeviceKey, return_unchanged)},
)


def read_device_key(path: Path) -> DeviceKey:
    return DEVICE_KEY_FORMAT.deserialize(read_model_file(path), str(path))


def read_fleet_key(path: Path) -> FleetKey:
    if not path_exists(path):
        raise EdgeidError(
            f"the fleet key file {path} does not exist",
            hint="create it with `edgeid keys`",
            code="file_not_found",
        )
    return FLEET_KEY_FORMAT.deserialize(read_model_file(path), str(path))
