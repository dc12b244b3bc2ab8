"""Search spaces: from a YAML file in W&B's sweep syntax to the configs of trials."""
