"""The demo: both models and the scoring of a study, on synthetic inputs."""
