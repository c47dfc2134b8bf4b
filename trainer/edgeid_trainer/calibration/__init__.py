"""Score calibration and site adaptation."""
