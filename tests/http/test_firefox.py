"""The page in a stock Firefox, through WebDriver BiDi, because Playwright cannot drive one."""

import json
import socket
import subprocess
from itertools import count

import numpy as np
import pytest
import soxr
from websockets.sync.client import connect

from edgeid.http.actions import MAX_UPLOAD_BYTES
from tests.support.corpus import RATE, encode_pcm, generate_silence
from tests.support.processes import find_free_port, kill_process, require_programs, wait_until


class FirefoxTab:
    def __init__(self, connection):
        self._connection, self._command_ids = connection, count()
        self._send_command("session.new", capabilities={})
        self._context = self._send_command("browsingContext.create", type="tab")["context"]

    def _send_command(self, method, **parameters):
        command = {"id": next(self._command_ids), "method": method, "params": parameters}
        self._connection.send(json.dumps(command))
        while (response := json.loads(self._connection.recv(60))).get("id") != command["id"]:
            pass
        assert response["type"] == "success", response
        return response["result"]

    def open_url(self, url):
        self._send_command(
            "browsingContext.navigate", context=self._context, url=url, wait="complete"
        )

    def evaluate_script(self, expression):
        target = {"context": self._context}
        evaluation = self._send_command(
            "script.evaluate", expression=expression, target=target, awaitPromise=False
        )
        assert evaluation["type"] == "success", evaluation
        return evaluation["result"]

    def read_property(self, selector, name="innerText"):
        return self.evaluate_script(f"document.querySelector('{selector}')?.{name}").get("value")

    def is_visible(self, selector):
        return bool(self.read_property(selector, "offsetHeight"))

    def wait_for_text(self, selector, text):
        wait_until(lambda: self.is_visible(selector) and text in self.read_property(selector), 40)

    def click_element(self, selector):
        wait_until(lambda: self.is_visible(selector))
        self.read_property(selector, "click()")

    def select_file(self, selector, path):
        shared_id = self.evaluate_script(f"document.querySelector('{selector}')")["sharedId"]
        self._send_command(
            "input.setFiles",
            context=self._context,
            element={"sharedId": shared_id},
            files=[str(path)],
        )


@pytest.fixture
def tab(edgeid, tmp_path):
    require_programs("firefox-esr")
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);')  # no telemetry
    port = find_free_port()
    command = ["firefox-esr", "--headless", "--profile", profile, f"--remote-debugging-port={port}"]
    edgeid.callback(kill_process, subprocess.Popen(command, stderr=subprocess.DEVNULL))

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_listening, 60)
    with connect(f"ws://127.0.0.1:{port}/session", proxy=None) as connection:
        yield FirefoxTab(connection)


def test_every_section_works_in_firefox(tab, start_page, corpus, tmp_path):
    daemon, address = start_page("--input", "-")
    tab.open_url(address)
    daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 4)))
    tab.wait_for_text("#turns", "Ada")

    tab.click_element("[data-tab=people]")
    tab.evaluate_script("document.querySelector('#name').value = 'Cat'")
    tab.click_element("#record")
    silence = encode_pcm(generate_silence(0.1))
    wait_until(lambda: daemon.process.stdin.write(silence) and tab.is_visible("#stop"))
    daemon.process.stdin.write(
        encode_pcm(generate_silence(1), corpus.get_enrollment("Cat", 15), generate_silence(1))
    )
    wait_until(lambda: tab.read_property("#progress", "value") > 6)
    tab.click_element("#stop")
    assert wait_until(lambda: tab.read_property("#playback", "duration || 0")) > 6
    tab.click_element("#save")
    tab.wait_for_text("#saved", "Cat has")
    tab.click_element('[aria-label="Recordings Cat"]')
    tab.click_element('[aria-label="Play recording 1"]')
    assert wait_until(lambda: tab.read_property("#recordings-audio", "duration || 0")) > 6
    tab.click_element("#recordings-close")
    tab.click_element('[aria-label="Forget Cat"]')
    tab.click_element("#question-accept")
    wait_until(lambda: "Cat" not in tab.read_property("#speakers"))

    conversation = np.concatenate(
        (corpus.get_speech("Ada", 9), np.zeros(55 * RATE), corpus.get_speech("Ben", 9))
    )
    stereo = np.column_stack([soxr.resample(conversation, RATE, 96_000)] * 2)
    path = corpus.save_audio(tmp_path / "large.wav", stereo, 96_000, subtype="FLOAT")
    assert path.stat().st_size > MAX_UPLOAD_BYTES
    tab.click_element("[data-tab=test]")
    tab.select_file("#test-file", path)
    tab.wait_for_text("#test-legend", "Ben")

    tab.click_element("[data-tab=status]")
    tab.click_element("#mute")
    tab.wait_for_text("#status-fields", "muted")
    assert tab.read_property("#error", "hidden")
