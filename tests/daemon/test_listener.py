"""When the listener runs the hardware check behind the `add_campplus` hint."""

from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from edgeid.config.settings import Settings
from edgeid.daemon import listener as listener_module
from edgeid.daemon.listener import Listener
from tests.support.corpus import build_bundle, collect_events


@pytest.fixture(scope="module")
def bundle(model, corpus):
    return build_bundle(model, {"Ada": corpus.get_enrollment("Ada")})


@pytest.fixture
def hardware_check(monkeypatch):
    monkeypatch.setattr(listener_module, "should_recommend_campplus", Mock(return_value=True))
    return listener_module.should_recommend_campplus


@pytest.mark.parametrize(
    ("engine", "expected_hint", "expected_call_count"),
    [(None, "add_campplus", 1), ("ivector", "add_recording", 0)],
)
def test_miss_recommends_campplus_only_with_default_engine(
    bundle, corpus, hardware_check, engine, expected_hint, expected_call_count
):
    event = collect_events(bundle, [corpus.get_speech("stranger", 5)], engine)[-1]
    assert (event.speaker, event.closest, event.hint) == (None, "Ada", expected_hint)
    assert hardware_check.call_count == expected_call_count


def test_hardware_check_runs_lazily_once_per_model(bundle, hardware_check):
    listener = Listener(lambda: bundle, Settings(), [])
    assert hardware_check.call_count == 0
    assert listener.should_recommend_campplus()
    bundle = replace(bundle, speakers=[])
    listener.flush()
    listener.apply_settings(Settings())
    assert listener.should_recommend_campplus() and hardware_check.call_count == 1
    bundle = replace(bundle, model=replace(bundle.model, description="another model"))
    listener.flush()
    assert listener.should_recommend_campplus() and hardware_check.call_count == 2
