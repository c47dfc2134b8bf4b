# Liu and Guan's best system. The study varies one setting at a time.
frames: {window_ms: 30, hop_ms: 15, bands: 24, low_hz: 60, high_hz: 3800, mel_corner_hz: 700}
features:
  cepstra: 12
  deltas: 12
  accelerations: 0
  aligning_cepstra: 12
  voice_source: false
  mean_removal: 0
  floor_db: 100
ubm: {gaussians: 32, start: lbg-fuzzy, covariance: diagonal, sharpness: 1}
variability: {rank: 400, start: random, em_passes: 10, joined: 1}
backend: {chain: [lda, wccn], dimensions: 300, emphasis: 0, normalisation: z}
decision: {method: cosine}
