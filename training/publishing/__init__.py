"""From a run to repositories on the Hub: what goes up, the checks before it does, and the upload."""
