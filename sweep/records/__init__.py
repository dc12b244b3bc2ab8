"""The sweep's folder: its trial records, its stored space and defaults, and its lock."""
