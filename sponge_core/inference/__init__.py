"""Using a trained model: scores, predictions, calibration and explanations."""
