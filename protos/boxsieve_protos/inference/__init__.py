"""The messages of the Open Inference Protocol that boxsieve serves."""
