"""Shows a study in an experiment tracker: MLflow or Weights & Biases."""
