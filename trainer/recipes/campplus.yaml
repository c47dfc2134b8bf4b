# CAM++'s calibration: `make campplus ONNX=FILE` fits it.
calibration:
  strangers_named: 0.005
  strangers_named_in_rooms: 0.04
  child_caution: 5
  early_confidence: 0.985
