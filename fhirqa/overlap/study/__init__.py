"""A run over many patients, and its calibration."""
