# The built-in model: `make model` trains it. All other keys have their default values.
seed: 0
augmentation: {room_share: 0.65}
detector: {epochs: 0} # keeps the VAD, so that an upgrade finds the same speech in each recording
network: {epochs: 0, share: 0.65} # keeps the network of --init
backend: {reported: t, cohort: 300, cohort_nearest: 100}
calibration:
  {strangers_named: 0.0035, strangers_named_in_rooms: 0.04, child_caution: 5, early_confidence: 0.965}
description: >-
  The built-in model. Its network was distilled from sv_tdnn_tiny_6s (Espressif Systems; MIT).
  Trained on speech from LibriSpeech (Panayotov, Chen, Povey and Khudanpur;
  CC BY 4.0), Common Voice (Mozilla; CC0), speechocean762 (Zhang and colleagues), AN4 (Carnegie
  Mellon University), Speech Commands (Warden; CC BY 4.0), Picovoice's speech-to-intent benchmark
  (Apache-2.0) and CREMA-D (Cao and colleagues), with rooms from IR-Library (Conner; MIT) and AIR
  (Jeub and colleagues; MIT), and sounds from ESC-10 (Piczak; CC BY 3.0), Speech Commands, Arabic
  Speech Commands (Ghandoura; CC BY 4.0) and Kevin MacLeod (CC BY 3.0). Calibrated on LibriSpeech
  dev, Arabic Speech Commands, speechocean762 and CREMA-D. It contains information from CREMA-D,
  which is made available under the Open Database License 1.0, with its contents under the
  DbCL 1.0.
