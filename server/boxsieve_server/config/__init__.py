"""What the operator chose: settings, models, devices and credentials."""
