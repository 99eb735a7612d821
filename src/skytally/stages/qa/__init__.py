"""The stages that `dvc.yaml` calls `qa-<name>`."""
