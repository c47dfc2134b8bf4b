# Lei and Yang's system. They had 512 Gaussians and rank 400, for hundreds of times as much audio.
frames: {window_ms: 20, hop_ms: 10, bands: 24, low_hz: 300, high_hz: 3400, mel_corner_hz: 700}
features:
  cepstra: 13
  deltas: 13
  accelerations: 13
  aligning_cepstra: 13
  voice_source: false
  mean_removal: 1
  floor_db: 100
ubm: {gaussians: 64, start: lbg, covariance: diagonal, sharpness: 1}
variability: {spaces: [pca, ppca], rank: 150, start: random, em_passes: 10, joined: 1}
backend: {chain: [wccn], emphasis: 0, normalisation: none}
