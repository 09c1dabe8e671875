"""The Nova Teacher network, its model files, and inference."""
