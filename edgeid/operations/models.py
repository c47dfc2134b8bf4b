"""Changes to a device's bundle and network. Each runs within `DeviceStore.begin_transaction`."""

from contextlib import suppress

from msgspec.structs import asdict, replace

from edgeid.bundle import BUILT_IN_ID, BUILT_IN_PATH
from edgeid.bundle.format import BUNDLE_FORMAT, Bundle, load_and_test_bundle, run_self_test
from edgeid.bundle.networks import NETWORK_FORMAT, is_outdated_campplus, upgrade_campplus
from edgeid.errors import ConfirmationRequiredError, EdgeidError, ErrorDetails
from edgeid.operations.results import InstallResult, RollbackPreview
from edgeid.serialization.file_format import get_content_id
from edgeid.storage.snapshot import DeviceSnapshot
from edgeid.storage.speaker_matching import match_speakers
from edgeid.storage.state import STATE_FORMAT, SpeakerRecord
from edgeid.storage.store import DeviceStore, remove_forgotten_speakers
from edgeid.storage.tombstones import get_exclusion_warnings


def install_bundle(
    store: DeviceStore, data: bytes, source_name: str, force: bool, restored_names: list[str]
) -> InstallResult:
    bundle = load_and_test_bundle(data, source_name)
    # The built-in bundle is not copied, so that an upgrade of edgeid also upgrades it.
    is_built_in = get_content_id(data) == get_content_id(BUILT_IN_PATH.read_bytes())
    state = store.snapshot.state.with_bundle(BUILT_IN_ID if is_built_in else get_content_id(data))
    state = replace(state, tombstones=state.tombstones.restore_speakers(restored_names, bundle))
    filtered = remove_forgotten_speakers(bundle, state)
    unmatched = DeviceSnapshot(state, filtered, store.snapshot.network).rebuild_embeddings(
        store.files
    )
    snapshot, warnings = match_speakers(unmatched, store.snapshot)
    # `force` answers one question at a time: accepting unusable speakers must not merge namesakes.
    is_reinstall = state.bundle_id == store.snapshot.state.bundle_id
    if force and (is_reinstall or not snapshot.incompatible_names):
        snapshot, warnings = match_speakers(unmatched, store.snapshot, force=True)
    _require_compatible_speakers(snapshot, force)
    if not is_built_in:
        stored_data = data if filtered is bundle else BUNDLE_FORMAT.serialize(filtered)
        store.directory.write_bundle(state.bundle_id, stored_data)
    return _commit_change(store, snapshot, warnings + get_exclusion_warnings(bundle, filtered))


def roll_back_bundle(store: DeviceStore, force: bool, change_id: str) -> InstallResult:
    if change_id and change_id != _compute_change_id(store.snapshot):
        raise EdgeidError(
            "the device's bundle or speakers changed after the preview",
            hint="preview the rollback again",
            code="bundle_changed",
        )
    snapshot, warnings = _prepare_rollback(store)
    _require_compatible_speakers(snapshot, force)
    return _commit_change(store, snapshot, warnings)


def preview_rollback(store: DeviceStore) -> RollbackPreview:
    snapshot, warnings = _prepare_rollback(store)
    return RollbackPreview(
        **asdict(_summarize_change(store.snapshot, snapshot, warnings)),
        change_id=_compute_change_id(store.snapshot),
        requires_force=bool(snapshot.incompatible_names),
    )


def add_network(store: DeviceStore, data: bytes, force: bool) -> InstallResult:
    current, network_id = store.snapshot, get_content_id(data)
    network = NETWORK_FORMAT.deserialize(data, "the model")
    run_self_test(Bundle(replace(current.model, systems=[network])), "the model")
    state = replace(current.state, network_id=network_id, network_bundle_id=current.state.bundle_id)
    snapshot = DeviceSnapshot(state, current.bundle, network).rebuild_embeddings(store.files)
    _require_compatible_speakers(snapshot, force)
    store.directory.write_network(network_id, data)
    return _commit_change(store, snapshot, [])


def remove_network(store: DeviceStore, name: str | None, force: bool) -> InstallResult:
    current = store.snapshot
    if current.state.network_id is None and current.model.get_system("neural"):
        raise EdgeidError(
            f"the neural model is part of bundle {current.state.bundle_id} and cannot be removed",
            hint="choose another `engine` instead",
            code="model_not_found",
        )
    # The name of a damaged network is unknown, so any `name` removes it.
    if current.state.network_id is None or (
        current.network and name not in (None, current.network.embedder.name)
    ):
        raise EdgeidError(
            f"no neural model{f' named {name}' if name else ''} was added to this device",
            hint="see `edgeid model list`",
            code="model_not_found",
        )
    state = replace(current.state, network_id=None)
    snapshot = DeviceSnapshot(state, current.bundle, None).rebuild_embeddings(store.files)
    _require_compatible_speakers(snapshot, force)
    return _commit_change(store, snapshot, [])


def upgrade_network(store: DeviceStore) -> None:
    """Reinstall an outdated CAM++, unless a speaker's vectors cannot be made again from audio."""
    network = store.snapshot.network
    is_in_use = network is store.snapshot.model.get_system("neural")
    if not (network and is_in_use and is_outdated_campplus(network)):
        return
    with suppress(EdgeidError, OSError):
        store.refresh_snapshot()
        if _has_all_audio(store):
            with store.begin_transaction():
                add_network(store, NETWORK_FORMAT.serialize(upgrade_campplus(network)), force=False)


def _has_all_audio(store: DeviceStore) -> bool:
    """Return whether every recording that is scored has its audio on this device."""
    ids_by_name = store.files.list_recording_ids()
    return all(
        recording.id in ids_by_name.get(record.name, ())
        for record in store.snapshot.records.values()
        for recording in store.snapshot.get_scored_recordings(record)
    )


def get_fallback_error(snapshot: DeviceSnapshot) -> ErrorDetails | None:
    state = snapshot.state
    if state.damaged_bundle_id:
        return ErrorDetails(
            "damaged_bundle",
            f"bundle {state.damaged_bundle_id} is damaged or unreadable, "
            f"so bundle {state.bundle_id} is in use instead",
            "install or push the bundle again",
        )
    if state.network_id and snapshot.network is None:
        return ErrorDetails(
            "damaged_model",
            "the added neural model is damaged or unreadable, "
            "so the bundle's model is in use instead",
            "add the model again, or remove it",
        )
    return None


def _compute_change_id(snapshot: DeviceSnapshot) -> str:
    return get_content_id(STATE_FORMAT.serialize(snapshot.state))


def _prepare_rollback(store: DeviceStore) -> tuple[DeviceSnapshot, list[str]]:
    state = store.snapshot.state
    if (bundle_id := state.previous_bundle_id) is None:
        raise EdgeidError(
            f"cannot roll back from bundle {state.bundle_id}: no previous bundle is stored",
            hint="install one instead",
            code="model_not_found",
        )
    try:
        bundle = remove_forgotten_speakers(store.directory.read_bundle(bundle_id), state)
    except (EdgeidError, OSError):
        raise EdgeidError(
            f"cannot roll back: the previous bundle {bundle_id} is damaged or unreadable",
            hint="install or push that bundle again",
            code="damaged_bundle",
        ) from None
    state = state.with_bundle(bundle_id, is_rollback=True)
    snapshot = DeviceSnapshot(state, bundle, store.snapshot.network)
    return match_speakers(snapshot.rebuild_embeddings(store.files), store.snapshot)


def _require_compatible_speakers(snapshot: DeviceSnapshot, force: bool) -> None:
    if (names := snapshot.incompatible_names) and not force:
        raise ConfirmationRequiredError(
            f"{', '.join(names)} could not be identified after this change: "
            "no embeddings for the new model, and no local recordings to embed",
            hint="build their bundle with the same models, or force this change",
            code="incompatible_model",
        )


def _commit_change(
    store: DeviceStore, snapshot: DeviceSnapshot, warnings: list[str]
) -> InstallResult:
    before = store.snapshot
    store.commit_snapshot(snapshot)
    return _summarize_change(before, snapshot, warnings)


def _summarize_change(
    before: DeviceSnapshot, after: DeviceSnapshot, warnings: list[str]
) -> InstallResult:
    old_records, new_records = (
        {record.id: record for record in snapshot.records.values()} for snapshot in (before, after)
    )
    gained, changed = [], []
    for record in new_records.values():
        if (old_record := old_records.get(record.id)) is None:
            gained.append(record.name)
        elif old_record.name != record.name:
            changed.append(f"{record.name} (was {old_record.name})")
        elif _get_recording_ids(before, old_record) != _get_recording_ids(after, record):
            changed.append(record.name)
    lost = [record.name for record in old_records.values() if record.id not in new_records]
    if names := [
        record.name for record in new_records.values() if record.id not in after.speaker_models
    ]:
        warnings = [f"not recognised until enrolled again: {', '.join(names)}", *warnings]
    speaker_count = len(after.speaker_models)
    return InstallResult(after.state.bundle_id, speaker_count, warnings, gained, changed, lost)


def _get_recording_ids(snapshot: DeviceSnapshot, record: SpeakerRecord) -> set[str]:
    return {recording.id for recording in snapshot.get_all_recordings(record)}
