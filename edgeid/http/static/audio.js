// Encodes audio as WAV, for playback or upload.
import { decodeBase64 } from "./api.js";

export const SAMPLE_RATE = 16000;

// `blocks` are the daemon's `PcmAudio` values.
export const encodePcmAsWav = (blocks) =>
  encodeWav([blocks.flatMap(({ pcm }) => [...new Int16Array(decodeBase64(pcm).buffer)])], "the recording");

// Normalizes the peak, because distant speech is too quiet for a phone's loudspeaker.
export function encodeWav(channels, fileName) {
  const findPeak = (samples) => samples.reduce((peak, sample) => Math.max(peak, Math.abs(sample)), 1e-9);
  const [channelCount, gain] = [channels.length, 32000 / Math.max(...channels.map(findPeak))];
  const pcm = new Int16Array(channelCount * channels[0].length);
  channels.forEach((samples, channel) => samples.forEach((sample, index) => (pcm[channelCount * index + channel] = sample * gain)));
  const [packUint16, packUint32] = [Uint16Array, Uint32Array].map((ArrayType) => (...values) => ArrayType.from(values));
  const frameBytes = 2 * channelCount;
  const formatChunk = ["fmt ", packUint32(16), packUint16(1, channelCount), packUint32(SAMPLE_RATE, frameBytes * SAMPLE_RATE), packUint16(frameBytes, 16)];
  const parts = ["RIFF", packUint32(36 + pcm.byteLength), "WAVE", ...formatChunk, "data", packUint32(pcm.byteLength), pcm];
  return new File(parts, fileName, { type: "audio/wav" });
}

// Releases the previous source. `file` may be null.
export function setAudioSource(player, file) {
  URL.revokeObjectURL(player.src);
  if (file) player.src = URL.createObjectURL(file);
  else player.removeAttribute("src");
  player.load();
}
