"""What every job shares: the runner, run directories, manifests, settings, migration and progress."""
