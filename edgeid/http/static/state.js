// The daemon's latest responses: `DeviceState` and `MonitorState` on the server.
export const state = { device: null, monitor: null };

export const findSpeakerById = (id) => state.device.speakers.find((speaker) => speaker.id === id);
