"""The broker check of `doctor` and `setup`, and the example ACL in deploy/."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from edgeid import EdgeidError
from edgeid.cli.broker_check import check_broker
from edgeid.cli.demo.broker import start_embedded_broker
from edgeid.config.settings import MqttSettings
from edgeid.mqtt.connection import Connection
from edgeid.mqtt.credentials import BrokerCredentials
from edgeid.mqtt.topics import Message
from tests.support.openssl import run_openssl
from tests.support.processes import wait_until

ACL_PATH = Path(__file__).parents[2] / "deploy/mosquitto.acl"
PASSWORD = "pw"


@pytest.fixture
def acl_broker(broker):
    """A running broker, configured with the settings in the example ACL's header comment."""
    password_path = broker.directory / "passwd"
    password_path.touch(0o600)
    for username in ("kitchen", "automations", "zigbee2mqtt"):
        subprocess.run(["mosquitto_passwd", "-b", password_path, username, PASSWORD], check=True)
    shutil.copy(ACL_PATH, broker.directory / "edgeid.acl")
    config = "\n".join(re.findall(r"^#   (.*)", ACL_PATH.read_text(), re.MULTILINE))
    assert "listener 1883" in config
    config = config.replace("1883", f"{broker.port} 127.0.0.1")
    broker.start(*config.replace("/etc/mosquitto", str(broker.directory)).splitlines())
    return broker


def subscribe_as(broker, username):
    return broker.subscribe(lambda client: client.username_pw_set(username, PASSWORD))


def list_received_topics(subscriber):
    return [message.topic for message in subscriber.messages]


def test_check_broker_fails_when_acl_denies_publish(acl_broker):
    settings = MqttSettings(acl_broker.url, "kitchen", PASSWORD)
    assert "publish" in check_broker(settings, "kitchen")
    with pytest.raises(EdgeidError, match=r"denie[sd].* edgeid/hall/availability"):
        check_broker(settings, "hall")


def test_example_acl_denies_other_clients_only_edgeid_topics(acl_broker):
    automations = subscribe_as(acl_broker, "automations")
    other_client = subscribe_as(acl_broker, "zigbee2mqtt")
    device = Connection(BrokerCredentials(MqttSettings(acl_broker.url, "kitchen", PASSWORD)))
    private_topics = ["edgeid/kitchen/event", "homeassistant/device/kitchen/edgeid/config"]
    for topic in ("edgeid/kitchen/reply", *private_topics):
        assert device.wait_until(device.publish_message(Message(topic, b"Ada")))
    device.close()
    other_client.send("mute", "ON")
    public_topics = ["homeassistant/light/lamp/config", "zigbee2mqtt/lamp/set"]
    for sender, topic in zip((other_client, automations), public_topics, strict=True):
        sender.client.publish(topic, "{}", 1).wait_for_publish(5)
    wait_until(lambda: public_topics[-1] in list_received_topics(automations))
    wait_until(lambda: public_topics[-1] in list_received_topics(other_client))
    assert list_received_topics(automations) == private_topics + public_topics
    assert list_received_topics(other_client) == public_topics


def test_check_broker_passes_and_reports_missing_mqtt_5():
    with start_embedded_broker() as url:
        assert "MQTT 5" in check_broker(MqttSettings(url), "kitchen")


def test_check_broker_trusts_ca_generated_as_in_mosquitto_manual(broker):
    """Such a CA has no keyUsage extension, which Python's default VERIFY_X509_STRICT requires."""
    key_options = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for arguments in (
        f"req -new -x509 {key_options} -subj /CN=ca -extensions v3_ca -keyout ca.key -out ca.crt",
        f"req -new {key_options} -subj /CN=localhost -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
    ):
        run_openssl(arguments, broker.directory)
    broker.start(
        f"certfile {broker.directory}/server.crt", f"keyfile {broker.directory}/server.key"
    )

    def check_tls_broker(host, ca_file):
        return check_broker(MqttSettings(f"mqtts://{host}:{broker.port}", ca_file=ca_file), "hall")

    assert "accept" in check_tls_broker("localhost", broker.directory / "ca.crt")
    with pytest.raises(EdgeidError, match="use the host name in the broker's certificate"):
        check_tls_broker("127.0.0.1", broker.directory / "ca.crt")
    with pytest.raises(EdgeidError, match="ca_file"):
        check_tls_broker("localhost", None)
