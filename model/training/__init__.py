"""From rated reviews to a checkpoint. Start at `pipeline`. The settings are in `presets`."""
