// Converts files to the daemon's `UploadedFile` values.
import { PageError } from "./api.js";
import { encodeWav, SAMPLE_RATE } from "./audio.js";
import { state } from "./state.js";

const MAX_DOWNSAMPLE_BYTES = 500e6; // ten minutes of stereo float32 at 96 kHz

const sumSizes = (files) => files.reduce((sum, file) => sum + file.size, 0);

export async function prepareUploads(originalFiles) {
  const maxBytes = state.device.max_upload_bytes;
  const shouldDownsample = sumSizes(originalFiles) > maxBytes && sumSizes(originalFiles) <= MAX_DOWNSAMPLE_BYTES;
  const files = shouldDownsample ? await Promise.all(originalFiles.map(downsampleFile)) : originalFiles;
  if (sumSizes(files) > maxBytes) {
    const message = `the audio is ${Math.ceil(sumSizes(files) / 1e6)} MB, above the upload limit of ${maxBytes / 1e6} MB`;
    throw new PageError({ code: "limit_exceeded", message, hint: "choose ten minutes or less" });
  }
  return Promise.all(files.map(encodeUpload));
}

// A Raspberry Pi lacks the memory for a large WAV, and resamples it to 16 kHz in any case.
async function downsampleFile(file) {
  const audio = await new OfflineAudioContext(1, 1, SAMPLE_RATE).decodeAudioData(await file.arrayBuffer()).catch(() => {
    throw new PageError({ code: "decoding_failed", message: `${file.name} cannot be read as audio`, hint: "choose another file" });
  });
  const channels = [0, 1].slice(0, audio.numberOfChannels).map((channel) => audio.getChannelData(channel));
  return encodeWav(channels, file.name);
}

function encodeUpload(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result.split("base64,")[1] ?? "" });
    reader.onerror = () => reject(new PageError({ code: "invalid_file", message: `${file.name} cannot be read`, hint: "choose it again" }));
    reader.readAsDataURL(file);
  });
}
