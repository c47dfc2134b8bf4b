"""The page in Chromium, at a phone's size."""

import re
import shutil
import signal
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soxr
from playwright.sync_api import expect, sync_playwright

from edgeid.bundle.format import BUNDLE_FORMAT, read_bundle
from edgeid.http.actions import MAX_UPLOAD_BYTES
from edgeid.operations.access import open_device
from edgeid.serialization.paths import is_regular_file
from edgeid.speakers.enrollment import Clip, quantize_samples
from tests.support.corpus import RATE, build_bundle, encode_pcm, generate_silence
from tests.support.model_server import ModelServer
from tests.support.processes import find_free_port, post_action, require_programs, wait_until

MISS_PATTERN = re.compile(r"closest is Ada at [\d.]+%, needs [\d.]+%")

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    require_programs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 360, "height": 740}) as context:
        tab, errors = context.new_page(), []
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        yield tab
    assert not errors


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose_files(page, button_name, *paths):
    with page.expect_file_chooser() as chooser:
        click_button(page, button_name)
    chooser.value.set_files(paths)


def start_continuous_input(daemon, exit_stack):
    """Send silence periodically, so that no recording times out. Return a function to send PCM."""
    lock, stop_event = threading.Lock(), threading.Event()

    def send_pcm(data):
        with lock:
            daemon.process.stdin.write(data)

    def send_silence():
        while not stop_event.wait(0.5):
            send_pcm(encode_pcm(generate_silence(0.1)))

    (thread := threading.Thread(target=send_silence)).start()
    exit_stack.callback(thread.join)
    exit_stack.callback(stop_event.set)
    return send_pcm


def get_speaker_id(address, name):
    speakers = post_action(address, "get_device_state")[1]["speakers"]
    return next(speaker["id"] for speaker in speakers if speaker["name"] == name)


def get_speaker_colors(page):
    colors = page.locator("#speakers .dot").evaluate_all(
        "dots => dots.map(dot => getComputedStyle(dot).backgroundColor)"
    )
    return dict(zip(page.locator("#speakers bdi").all_inner_texts(), colors, strict=True))


def assert_fits_phone(page):
    """Assert that nothing scrolls sideways, and that each visible control is at least 44 px."""
    sizes = page.locator("button:visible, a:visible").evaluate_all(
        "controls => controls.flatMap(control => [control.offsetWidth, control.offsetHeight])"
    )
    assert min(sizes) >= 44
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def get_audio_duration(page, selector):
    return wait_until(lambda: page.locator(selector).evaluate("audio => audio.duration || 0"))


def test_unnamed_turn_shows_miss_and_can_be_added_to_speaker(
    start_page, page, enrolled_device, corpus
):
    daemon, address = start_page("--input", "-", min_confidence=0.999_999, engine="fused")
    origins = set()
    page.on("request", lambda request: origins.add(request.url.removeprefix("blob:").split("/")[2]))
    # No page is open yet, so this turn's audio is not retained.
    daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ben", 2)))
    page.goto(address)
    expect(page.locator("#turns li")).to_have_count(1)
    assert "#" not in page.url

    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 2))) is None
    expect(page.locator("#turns li")).to_have_count(2)
    expect(page.locator("#scores bdi")).to_have_text(["Ada", "Ben"])
    expect(page.locator("#turns li").first).to_contain_text(MISS_PATTERN)
    expect(page.locator("#turns li").first).to_contain_text("If it was Ada, press “That was me”")
    # With `engine` set, CAM++ would not be used.
    expect(page.get_by_role("button", name="Add CAM++")).to_have_count(0)
    initial_seconds = enrolled_device.read_json("voices")[0]["seconds"]
    initial_paths = set(enrolled_device.data.rglob("*.flac"))
    click_button(page, "That was me")
    assert 1.5 < get_audio_duration(page, "#turn-audio") < 2.5
    assert set(enrolled_device.data.rglob("*.flac")) == initial_paths
    page.get_by_label("Add it to").select_option(label="Ada")
    click_button(page, "Add")
    expect(page.locator("#toast")).to_contain_text(re.compile(r"Added [12]\.\d s of speech to Ada"))
    assert enrolled_device.read_json("voices")[0]["seconds"] > initial_seconds + 1
    assert origins == {address.split("/")[2]}

    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ben", 2, 4))) is None
    click_button(page, "That was me")
    assert get_audio_duration(page, "#turn-audio")
    enrolled_device("forget", "Ben")
    expect(page.locator("#turn-dialog")).to_be_hidden()
    expect(page.locator("#turn-audio")).not_to_have_attribute("src", re.compile("blob"))
    expect(page.locator("#turns li")).to_have_count(0)


def test_correction_blocks_impostor_until_undone(start_page, page, enrolled_device, corpus):
    """Ada on another day acts as the impostor, since she is named without a correction."""
    daemon, address = start_page("--input", "-")
    stream_seconds = 0

    def identify_speakers(samples):
        """Return the names given to `samples`, which the daemon may split into several turns."""
        nonlocal stream_seconds
        first_index, end = len(daemon.final_events), stream_seconds + len(samples) / RATE
        daemon.process.stdin.write(encode_pcm(samples, np.zeros(2 * RATE)))
        stream_seconds = end + 2
        wait_until(lambda: any(event["end"] > end - 1 for event in daemon.final_events))
        return {event["speaker"] for event in daemon.final_events[first_index:]} - {None}

    page.goto(address)
    assert identify_speakers(corpus.get_speech("Ada", 5)) == {"Ada"}
    paths = filter(is_regular_file, enrolled_device.data.rglob("*"))
    initial_contents = {path: path.read_bytes() for path in paths}
    page.get_by_role("button", name="That wasn't me").dblclick()
    expect(page.locator("#question-items")).to_have_text(page.inner_text("#turns .secondary"))
    assert not post_action(address, "get_device_state")[1]["corrections"]
    click_button(page, "Someone else")
    expect(page.locator("#turns bdi")).to_have_text(["Not Ada"])
    assert not identify_speakers(corpus.get_speech("Ada", 5, skip=6))
    # Only the first 20 s of this session were enrolled.
    assert identify_speakers(corpus.get_enrollment("Ada", 4, skip=20)) == {"Ada"}
    assert initial_contents == {path: path.read_bytes() for path in initial_contents}

    enrolled_device("rename", "Ada", "Zoë")
    assert not identify_speakers(corpus.get_speech("Ada", 5, skip=6))
    expect(page.locator("#turns bdi", has_text="Zoë")).to_have_text(["Zoë", "Not Zoë"])
    click_button(page, "People")
    click_button(page, "Undo: not Zoë")
    expect(page.locator("#corrections-card")).to_be_hidden()
    enrolled_device("rename", "Zoë", "Ada")  # this also resets the microphone's history
    assert identify_speakers(corpus.get_speech("Ada", 5)) == {"Ada"}

    click_button(page, "Live")
    daemon.send_audio_and_get_speaker(encode_pcm((30 * corpus.get_speech("Ben", 4)).clip(-1, 1)))
    expect(page.locator("#faults")).to_contain_text("lower its gain")


def test_microphone_enrollment_names_speaker_in_trial(start_page, page, enrolled_device, corpus):
    daemon, address = start_page("--input", "-")
    name = "<img src=x onerror=alert(1)>李雷"
    page.goto(address)
    click_button(page, "People")
    click_button(page, "Record")
    expect(page.locator("#error")).to_contain_text("Type a name")
    page.get_by_label("Name", exact=True).fill(name)
    click_button(page, "Record")
    expect(page.locator("#prompt-text")).to_contain_text("Good morning")
    for block in corpus.get_enrollment("stranger", 36).reshape(36, -1):
        daemon.process.stdin.write(encode_pcm(block))
        page.wait_for_timeout(30)
    assert get_audio_duration(page, "#playback") > 20
    assert len(enrolled_device.list_names()) == 2
    click_button(page, "Save voice")
    expect(page.locator("#saved")).to_contain_text(f"{name} has 2")
    expect(page.locator("#campplus-dialog")).to_be_hidden()  # this was not the first enrollment

    trial_audio = np.concatenate((generate_silence(1), corpus.get_speech("stranger", 6)))
    for block in trial_audio.reshape(70, -1):
        daemon.process.stdin.write(encode_pcm(block))
        page.wait_for_timeout(100)
    expect(page.locator("#trial")).to_have_text(name)
    click_button(page, "Live")
    expect(page.locator("#turns bdi").first).to_have_text(name)
    assert_fits_phone(page)


def test_speaker_can_be_uploaded_renamed_and_forgotten(
    start_page, page, enrolled_device, save_clip, tmp_path
):
    page.goto(start_page(microphone={"enabled": False})[1])
    (tmp_path / "notes.wav").write_text("not audio")
    click_button(page, "People")
    expect(page.locator("#speakers li")).to_have_count(2)
    initial_colors = get_speaker_colors(page)
    page.get_by_label("Name", exact=True).fill("Abe")
    choose_files(page, "Upload files", tmp_path / "notes.wav")
    expect(page.locator("#error")).to_contain_text("notes.wav cannot be read as audio")
    choose_files(page, "Upload files", save_clip("Cat", 3), save_clip("Cat", 7))
    expect(page.locator("#warnings")).to_contain_text("Abe has only")
    expect(page.locator("#error")).to_be_hidden()
    expect(page.locator("#speakers li")).to_have_count(3)
    colors = get_speaker_colors(page)
    assert initial_colors.items() < colors.items() and len(set(colors.values())) == 3
    assert_fits_phone(page)
    click_button(page, "Done")
    expect(page.get_by_label("Name", exact=True)).to_be_empty()

    click_button(page, "Add to Abe")
    click_button(page, "Rename Abe")
    page.fill("#question-input", "Zoë")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Name", exact=True)).to_have_value("Zoë")
    choose_files(page, "Upload files", save_clip("Cat", 14))
    expect(page.locator("#saved")).to_contain_text("Zoë has 1")
    click_button(page, "Forget Ben")
    click_button(page, "Forget")
    expect(page.locator("#speakers bdi")).to_have_text(["Ada", "Zoë"])
    page.reload()
    expect(page.locator("#speakers li")).to_have_count(2)
    assert get_speaker_colors(page) == {"Ada": colors["Ada"], "Zoë": colors["Abe"]}
    assert sorted(path.name for path in (enrolled_device.data / "recordings").iterdir()) == [
        "Ada",
        "Zoë",
    ]


def test_analysis_rollback_mute_and_token_rotation(
    start_page, page, enrolled_device, corpus, other_model_path, tmp_path
):
    namesake = build_bundle(
        read_bundle(other_model_path).model, {"Ada": corpus.get_enrollment("Cat", 8)}
    )
    with open_device(enrolled_device.data) as device:
        installed = device.install_bundle(BUNDLE_FORMAT.serialize(namesake), "other", False, [])
    [warning] = installed.warnings
    daemon, address = start_page("--input", "-")
    conversation = np.concatenate(
        (corpus.get_speech("Ada", 5), generate_silence(2), corpus.get_speech("Ben", 5))
    )
    page.goto(address)
    click_button(page, "Test")
    choose_files(
        page, "Choose a recording", path := corpus.save_audio(tmp_path / "a.flac", conversation)
    )
    expect(page.locator("#test-turns td bdi")).to_have_text(["Ada", "Ben"])
    assert_fits_phone(page)
    headings = page.locator("#test-turns th bdi").all_text_contents()
    sums = np.reshape(page.locator("#test-turns td.number").all_inner_texts(), (2, 2)).astype(float)
    assert [headings[index] for index in sums.argmax(axis=1)] == ["Ada", "Ben"]
    count_values = (
        "c => new Set(c.getContext('2d').getImageData(0, 0, c.width, c.height).data).size"
    )
    assert (
        min(page.locator(canvas).evaluate(count_values) for canvas in ("#bands", "#cepstra")) > 100
    )
    assert not daemon.lines
    expect(page.locator("#test-legend bdi")).to_have_count(2)
    expect(page.locator(".ticks").first).to_have_text("0:000:050:10")
    with page.expect_download() as download:
        page.get_by_role("link", name="RTTM").click()
    assert (
        download.value.path().read_text()
        == enrolled_device("label", "--format", "rttm", path).stdout
    )

    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.path().read_bytes().startswith(b"\xef\xbb\xbffile,")

    click_button(page, "Status")
    click_button(page, "Roll back the bundle")
    expect(page.locator("#question")).to_contain_text("earlier bundle, built-in")
    click_button(page, "Change the bundle")
    expect(page.locator("#status-fields")).to_contain_text("built-in")
    click_button(page, "Undo the rollback")
    expect(page.locator("#question")).to_contain_text("was rolled back")
    expect(page.locator("#question-warnings")).to_contain_text(warning, ignore_case=True)
    click_button(page, "Change the bundle")
    expect(page.locator("#status-fields")).not_to_contain_text("built-in")
    for _ in range(2):
        click_button(page, "Mute")
    page.goto("about:blank")
    page.goto(f"{address.split('#')[0]}#{'0' * 32}")  # a stale bookmark
    expect(page.locator("#status-fields")).to_be_visible()
    page.reload()
    expect(page.locator("#status-fields")).to_contain_text("muted")
    expect(page.locator("#status-fields")).to_be_visible()
    enrolled_device("page", "--new-token")
    expect(page.locator("#connection-error")).to_contain_text("edgeid page")
    expect(page.locator("main")).to_be_hidden()


def test_typed_name_and_doubt_are_confirmed_and_undo_erases_only_what_it_lists(
    start_page, page, enrolled_device, corpus, tmp_path
):
    address = start_page(microphone={"enabled": False})[1]
    page.goto(address)
    click_button(page, "People")
    click_button(page, "Recordings Ada")
    expect(page.locator("#recordings button:visible")).to_have_text(["Play", "Close"])
    click_button(page, "Close")
    page.get_by_label("Name", exact=True).fill("ada")
    expect(page.locator("#name-notice")).to_contain_text("Ada is already enrolled")
    clips = corpus.get_speech("Ben", 24).reshape(12, -1)
    paths = [corpus.save_audio(tmp_path / f"{index}.wav", clip) for index, clip in enumerate(clips)]
    choose_files(page, "Upload files", *paths)
    click_button(page, "Same person")
    expect(page.locator("#question-warnings")).to_contain_text("like Ben")
    click_button(page, "Save anyway")
    expect(page.locator("#saved")).to_contain_text("Saved")

    click_button(page, "Recordings Ada")
    expect(page.locator("#recordings-summary")).to_contain_text("13 recordings")
    click_button(page, "Play recording 2")
    assert 1 < get_audio_duration(page, "#recordings-audio") <= 2
    for selector in ("#recordings-title", "#recordings-audio", "#recordings-close"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    assert_fits_phone(page)
    click_button(page, "Undo the last addition")
    expect(page.locator("#question-items li")).to_have_count(12)
    with open_device(enrolled_device.data) as device:  # forced, since Ada's voice is now half Ben's
        clip = Clip("another phone", quantize_samples(corpus.get_speech("Ada", 6)))
        [added_id] = device.enroll_speaker("Ada", [clip], True).recording_ids
    expect(page.locator("#recordings li")).to_have_count(14)
    click_button(page, "Erase")
    expect(page.locator("#recordings li")).to_have_count(2)
    expect(page.locator("#recordings-audio")).to_be_hidden()
    click_button(page, "Remove recording 1")
    click_button(page, "Erase")
    expect(page.locator("#recordings #toast")).to_contain_text("Erased 1 recording.")
    assert [path.stem for path in enrolled_device.data.glob("recordings/Ada/*.flac")] == [added_id]


def test_confirmed_upload_is_stored_whole(start_page, page, save_clip):
    page.goto(start_page(microphone={"enabled": False})[1])
    click_button(page, "People")
    click_button(page, "Add to Ada")
    choose_files(page, "Upload files", save_clip("Ben", 9))
    expect(page.locator("#question-warnings")).to_contain_text("more like Ben")
    click_button(page, "Save anyway")
    expect(page.locator("#saved")).to_contain_text("Saved")
    click_button(page, "Recordings Ada")
    click_button(page, "Play recording 2")
    assert 8 < get_audio_duration(page, "#recordings-audio") <= 9


def test_faults_are_shown_and_requests_to_frozen_daemon_time_out(
    start_page, page, enrolled_device, other_model_path
):
    with open_device(enrolled_device.data) as device:
        device.install_bundle(other_model_path.read_bytes(), "other", False, [])
    [bundle_path] = (enrolled_device.data / "bundles").iterdir()
    bundle_path.write_bytes(b"damaged")
    daemon, address = start_page("--input", "-")
    page.clock.install()
    page.goto(address)
    expect(page.locator("#speaker")).to_have_text("No audio")
    expect(page.locator("[data-tab=status]")).to_have_attribute(
        "title", re.compile("Microphone, Bundle")
    )
    expect(page.locator("#status-fields")).to_contain_text("is damaged")
    click_button(page, "People")
    click_button(page, "Forget Ada")
    daemon.process.send_signal(signal.SIGSTOP)
    click_button(page, "Forget")

    def advance_clock_until_visible(selector):
        wait_until(lambda: page.clock.fast_forward(5000) or page.is_visible(selector))

    advance_clock_until_visible("#connection-error")
    expect(page.locator("#connection-error")).to_contain_text("does not respond")
    expect(page.locator("#speakers")).to_be_hidden()
    frozen_time_ms = page.evaluate("Date.now()")
    advance_clock_until_visible("#error")
    assert page.evaluate("Date.now()") - frozen_time_ms < 120_000
    expect(page.locator("#error")).to_contain_text("did not respond in time")
    daemon.process.send_signal(signal.SIGCONT)
    expect(page.locator("#connection-error")).to_be_hidden()
    click_button(page, "Status")
    expect(page.locator("#error")).to_be_hidden()


def test_recording_is_validated_on_stop_and_protected_until_saved(
    start_page, page, enrolled_device, corpus
):
    daemon, address = start_page("--input", "-")
    send_pcm = start_continuous_input(daemon, enrolled_device)
    page.set_viewport_size({"width": 390, "height": 720})
    page.goto(address)
    click_button(page, "People")
    page.get_by_label("Name", exact=True).fill("Cat")

    def record_speech(samples, progress_pattern):
        with page.expect_response("**/record_audio"):
            click_button(page, "Record")
        page.wait_for_timeout(300)
        expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
        send_pcm(encode_pcm(samples, generate_silence(1)))
        expect(page.locator("#progress-text")).to_contain_text(re.compile(progress_pattern))

    # The second half of a double tap may land on Cancel. Animations are paused, to rule out a race.
    devtools = page.context.new_cdp_session(page)
    page.locator("#record").click(trial=True)
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
    click_button(page, "Record")
    page.locator("#cancel").click(force=True)
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 1})
    click_button(page, "Cancel")

    record_speech(corpus.get_speech("Cat", 3), "^[23] of")
    click_button(page, "Stop")
    expect(page.locator("#error")).to_contain_text("below the minimum")
    record_speech(corpus.get_speech("Cat", 8), "^[78] of")
    click_button(page, "Stop")
    click_button(page, "Add to Ada")
    expect(page.locator("#error")).to_contain_text("recording of Cat is not saved")
    assert not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")
    click_button(page, "Discard")
    record_speech(corpus.get_speech("Cat", 3), "^[23] of")
    enrolled_device("page", "--new-token")
    expect(page.locator("#error")).to_contain_text("revoked")


def test_browser_downsamples_wav_above_upload_limit(start_page, page, corpus, tmp_path):
    conversation = np.concatenate(
        (corpus.get_speech("Ada", 9), np.zeros(90 * RATE), corpus.get_speech("Ben", 9))
    )
    stereo = np.column_stack([soxr.resample(conversation, RATE, 96_000)] * 2)
    path = corpus.save_audio(tmp_path / "large.wav", stereo, 96_000, subtype="PCM_24")
    assert path.stat().st_size > MAX_UPLOAD_BYTES
    page.goto(start_page(microphone={"enabled": False})[1])
    click_button(page, "Test")
    choose_files(page, "Choose a recording", path)
    expect(page.locator("#test-turns td bdi")).to_have_text(["Ada", "Ben"])


def test_cross_site_request_is_rejected_despite_valid_token(
    start_page, page, enrolled_device, tmp_path
):
    address = start_page(microphone={"enabled": False})[1]
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other_site:
        threading.Thread(target=other_site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other_site.server_port}/")
        other_site.shutdown()
    script = """async ([base, token, request]) => {
        const headers = {Authorization: `Bearer ${token}`}, body = JSON.stringify(request);
        const url = `${base}api/forget_speaker`;
        const sendRequest = (mode) => fetch(url, {method: "POST", headers, body, mode});
        const results = await Promise.allSettled(["cors", "no-cors"].map(sendRequest));
        return results.map(({status}) => status);
    }"""
    request = {"speaker_id": get_speaker_id(address, "Ada")}
    assert page.evaluate(script, [*address.split("#"), request]) == ["rejected"] * 2
    assert enrolled_device.list_names() == ["Ada", "Ben"]
    assert post_action(address, "forget_speaker", request) == (200, None)


def test_analysis_explains_near_miss_without_calling_it_stranger(start_page, page, save_clip):
    page.goto(start_page(microphone={"enabled": False}, min_confidence=0.999_999)[1])
    click_button(page, "Test")
    choose_files(page, "Choose a recording", save_clip("Ada", 3))
    expect(page.locator("#test-turns td bdi")).to_have_text(["Possibly Ada"])
    expect(page.locator("#test-legend")).to_contain_text(MISS_PATTERN)
    expect(page.locator("#analysis")).not_to_contain_text("stranger")
    click_button(page, "Add CAM++")
    expect(page.locator("#campplus-offer")).to_contain_text("28 MB")


def test_campplus_is_offered_and_installed_only_on_request(
    edgeid, page, corpus, voices_directory, campplus_file
):
    with ModelServer(campplus_file.read_bytes()) as server:
        server.attach(edgeid)
        settings = {"enabled": True, "port": find_free_port()}
        edgeid.write_settings(page=settings, min_confidence=0.999_999)
        daemon = edgeid.start("--input", "-")
        daemon.wait_for_log("the page is on")
        page.goto(edgeid("page").stdout.strip())
        page.get_by_label("Name", exact=True).fill("Ada")
        choose_files(page, "Upload files", voices_directory / "Ada/enrol.wav")
        expect(page.locator("#campplus-offer")).to_contain_text("28 MB")
        expect(page.get_by_role("button", name="Download")).to_be_focused()
        click_button(page, "Not now")

        page.wait_for_timeout(3000)  # the trial shows only turns that began after the enrollment
        assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 2))) is None
        expect(page.locator("#trial-outcome")).to_contain_text(MISS_PATTERN)
        expect(page.locator("#trial-hint")).to_contain_text("CAM++")
        assert not server.requests

        server.status = 404
        click_button(page, "Add CAM++")
        page.keyboard.press("Enter")
        expect(page.locator("#error")).to_contain_text("edgeid model add FILE.onnx")
        click_button(page, "OK")

        server.status = 200
        click_button(page, "Add CAM++")
        click_button(page, "Download")
        expect(page.locator("#campplus-status")).to_be_visible()
        assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ben", 2))) is None
        expect(page.locator("#toast")).to_contain_text("CAM++ is installed", timeout=120_000)
    expect(page.get_by_role("button", name="Add CAM++")).to_have_count(0)
    click_button(page, "Status")
    expect(page.locator("#status-fields")).to_contain_text(re.compile("cascade|neural"))
