"""The caches' keys, format and reading. `sweep.caches` schedules the work that fills them."""
